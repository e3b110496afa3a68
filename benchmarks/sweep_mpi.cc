// MPI's collectives. Usage: mpirun -n RANKS sweep_mpi MILLISECONDS CELL...

#include <mpi.h>

#include <string>
#include <vector>

#include "sweep.h"

namespace {

class Mpi final : public sweep::Library {
 public:
  double max(double value) override {
    double most = 0;
    MPI_Allreduce(&value, &most, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return most;
  }
  void allreduce(void* in, void* out, size_t count) override {
    MPI_Allreduce(in, out, narrow(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
  void reduceScatter(float* in, float* out, size_t count) override {
    MPI_Reduce_scatter_block(in, out, narrow(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
  void allgather(float* in, float* out, size_t count) override {
    MPI_Allgather(in, narrow(count), MPI_FLOAT, out, narrow(count), MPI_FLOAT, MPI_COMM_WORLD);
  }
  void broadcast(float* data, size_t count, int root) override {
    MPI_Bcast(data, narrow(count), MPI_FLOAT, root, MPI_COMM_WORLD);
  }
  void alltoall(float* in, float* out, size_t count) override {
    MPI_Alltoall(in, narrow(count), MPI_FLOAT, out, narrow(count), MPI_FLOAT, MPI_COMM_WORLD);
  }
  void barrier() override { MPI_Barrier(MPI_COMM_WORLD); }
  void send(float* data, size_t count, int peer) override {
    MPI_Send(data, narrow(count), MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
  }
  void recv(float* data, size_t count, int peer) override {
    MPI_Recv(data, narrow(count), MPI_FLOAT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

 private:
  static int narrow(size_t count) { return static_cast<int>(count); }
};

void runRank(const std::vector<std::string>& arguments) {
  const sweep::Place place = sweep::placeFromMpiexec();
  sweep::bindToCore(place);  // First, as MPI_Init chooses algorithms by where the ranks lie.
  MPI_Init(nullptr, nullptr);
  Mpi library;
  sweep::run(library, place, arguments);
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) {
  return sweep::guardedMain(argc, argv, runRank);
}
