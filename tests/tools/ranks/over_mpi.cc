// Checks gloo::mpi::Context under mpirun. Usage: over_mpi managed|borrowed

#include <iostream>
#include <string>

#include "gloo/mpi/context.h"
#include "gloo/transport/tcp/device.h"

namespace {

using gloo::mpi::Context;

int connectAndSum(Context& context, int value) {
  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  context.connectFullMesh(device);
  context.allreduce(&value, 1);
  return value;
}

template <typename Action>
void expectRefusal(const std::string& text, Action action) {
  std::string said;
  try {
    action();
  } catch (const gloo::EnforceNotMet& error) {
    said = error.what();
  }
  GLOO_ENFORCE(said.find(text) != std::string::npos, "wanted '", text, "', got '", said, "'");
}

bool finalized() {
  int flag = 0;
  MPI_Finalized(&flag);
  return flag != 0;
}

void managed() {
  expectRefusal("MPI_Init", [] { const Context early(MPI_COMM_WORLD); });
  auto first = Context::createManaged();
  auto second = Context::createManaged();
  GLOO_ENFORCE_EQ(connectAndSum(*first, first->rank), 3);
  first.reset();
  GLOO_ENFORCE(!finalized());
  GLOO_ENFORCE_EQ(connectAndSum(*second, 1), 3);
  second.reset();
  GLOO_ENFORCE(finalized());
  expectRefusal("finalized", [] { Context::createManaged(); });
}

void borrowed() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Context::createManaged();
  GLOO_ENFORCE(!finalized());
  expectRefusal("communicator", [] { const Context outsider(MPI_COMM_NULL); });

  // Ranks 2 and 0, in that order, and rank 1 alone.
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &part);
  Context context(part);
  MPI_Comm_free(&part);
  GLOO_ENFORCE_EQ(context.rank, rank == 0 ? 1 : 0);
  GLOO_ENFORCE_EQ(connectAndSum(context, rank), rank == 1 ? 1 : 2);
  MPI_Finalize();
  context.barrier();  // It needs MPI no longer, even to be destroyed.
}

}  // namespace

int main(int count, char** arguments) try {
  if (count == 2 && std::string(arguments[1]) == "managed") {
    managed();
  } else {
    borrowed();
  }
  std::cout << "passed\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
