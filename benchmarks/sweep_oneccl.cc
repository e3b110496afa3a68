// oneCCL's collectives, started by Intel MPI.
// Usage: mpiexec -n RANKS sweep_oneccl MILLISECONDS CELL...

#if __has_include(<oneapi/ccl.hpp>)  // The linter runs without it.

#include <mpi.h>

#include <oneapi/ccl.hpp>
#include <string>
#include <vector>

#include "sweep.h"

namespace {

ccl::communicator connectRanks(sweep::Place place) {
  ccl::shared_ptr_class<ccl::kvs> store;
  ccl::kvs::address_type address{};
  if (place.rank == 0) {
    store = ccl::create_main_kvs();
    address = store->get_address();
  }
  MPI_Bcast(address.data(), static_cast<int>(address.size()), MPI_BYTE, 0, MPI_COMM_WORLD);
  return ccl::create_communicator(place.size, place.rank, store ? store : ccl::create_kvs(address));
}

class OneCcl final : public sweep::Library {
 public:
  explicit OneCcl(sweep::Place place) : world_(connectRanks(place)) {}

  double max(double value) override {
    double most = 0;
    ccl::allreduce(&value, &most, 1, ccl::datatype::float64, ccl::reduction::max, world_).wait();
    return most;
  }
  void allreduce(void* in, void* out, size_t count) override {
    ccl::allreduce(in, out, count, kFloat, ccl::reduction::sum, world_).wait();
  }
  void reduceScatter(float* in, float* out, size_t count) override {
    ccl::reduce_scatter(in, out, count, kFloat, ccl::reduction::sum, world_).wait();
  }
  void allgather(float* in, float* out, size_t count) override {
    ccl::allgather(in, out, count, kFloat, world_).wait();
  }
  void broadcast(float* data, size_t count, int root) override {
    ccl::broadcast(data, count, kFloat, root, world_).wait();
  }
  void alltoall(float* in, float* out, size_t count) override {
    ccl::alltoall(in, out, count, kFloat, world_).wait();
  }
  void barrier() override { ccl::barrier(world_).wait(); }
  void send(float* data, size_t count, int peer) override {
    ccl::send(data, count, kFloat, peer, world_).wait();
  }
  void recv(float* data, size_t count, int peer) override {
    ccl::recv(data, count, kFloat, peer, world_).wait();
  }

 private:
  static constexpr ccl::datatype kFloat = ccl::datatype::float32;

  ccl::communicator world_;
};

void runRank(const std::vector<std::string>& arguments) {
  ccl::init();
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  sweep::Place place{};
  MPI_Comm_rank(MPI_COMM_WORLD, &place.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &place.size);
  {
    OneCcl library(place);
    sweep::bindToCore(place);
    sweep::run(library, place, arguments);
  }
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) {
  return sweep::guardedMain(argc, argv, runRank);
}

#endif
