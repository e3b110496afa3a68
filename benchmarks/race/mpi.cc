// The peer is an MPI.

#include <mpi.h>

#include <exception>
#include <vector>

#include "library.h"

namespace race {
namespace {

class Mpi final : public Library {
 public:
  explicit Mpi(Place& place) {
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &place.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place.size);
  }
  // After an error it would wait for the other ranks.
  ~Mpi() override {
    if (std::uncaught_exceptions() == 0) {
      MPI_Finalize();
    }
  }

  std::shared_ptr<float> allocate(size_t count) override {
    void* data = nullptr;
    MPI_Alloc_mem(static_cast<MPI_Aint>(count * sizeof(float)), MPI_INFO_NULL,
                  static_cast<void*>(&data));
    return {static_cast<float*>(data), &MPI_Free_mem};
  }
  double max(double value) override {
    double most = 0;
    MPI_Allreduce(&value, &most, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return most;
  }
  void allreduce(float* in, float* out, size_t count) override {
    MPI_Allreduce(in == out ? MPI_IN_PLACE : in, out, narrow(count), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
  }
  void startSum(float* data, size_t count) override {
    MPI_Iallreduce(MPI_IN_PLACE, data, narrow(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                   &sums_.emplace_back());
  }
  void finishSums() override {
    MPI_Waitall(narrow(sums_.size()), sums_.data(), MPI_STATUSES_IGNORE);
    sums_.clear();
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

  std::vector<MPI_Request> sums_;
};

}  // namespace

std::unique_ptr<Library> makePeer(Place& place) {
  return std::make_unique<Mpi>(place);
}

}  // namespace race
