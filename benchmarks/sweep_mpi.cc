// MPI_Allreduce. Usage: mpirun -n RANKS sweep_mpi BYTES...

#include <mpi.h>

#include <string>
#include <vector>

#include "sweep.h"

namespace {

auto allreduceWith(MPI_Op op) {
  return [op](float* in, float* out, size_t count) {
    MPI_Allreduce(in, out, static_cast<int>(count), MPI_FLOAT, op, MPI_COMM_WORLD);
  };
}

void runRank(const std::vector<std::string>& sizes) {
  MPI_Init(nullptr, nullptr);
  sweep::Place place{};
  MPI_Comm_rank(MPI_COMM_WORLD, &place.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &place.size);
  sweep::bindToCore(place);
  sweep::run(place, sizes, allreduceWith(MPI_SUM), allreduceWith(MPI_MAX));
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) {
  return sweep::guardedMain(argc, argv, runRank);
}
