// Prints the algorithm of an allreduce among test hosts on this machine, and the microseconds that
// the simulator gives it. Ranks are placed round-robin.

#include <algorithm>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include "algorithms/verify/simulator.h"
#include "os/host.h"

int main(int argc, char** argv) try {
  if (argc != 7) {
    throw std::invalid_argument(
        "the arguments are RANKS HOSTS BYTES_A_SECOND ALGORITHM BYTES TYPE");
  }
  const int ranks = std::stoi(argv[1]);
  const int hosts = std::stoi(argv[2]);
  if (ranks < 1 || hosts < 1) {
    throw std::invalid_argument("there must be a rank and a host");
  }
  std::vector<int> hostOfRank(ranks);
  for (int rank = 0; rank < ranks; rank++) {
    hostOfRank[rank] = rank % hosts;
  }
  const regloo::Cores cores = regloo::usableCores();
  const regloo::Topology topology(hostOfRank, true, ranks > std::min(cores.count, cores.limit));

  gloo::Call call;
  call.collective = gloo::CollectiveKind::Allreduce;
  call.type =
      std::string(argv[6]) == "bfloat16" ? gloo::DataType::BFloat16 : gloo::DataType::Float32;
  call.elementSize = sizeOf(call.type);
  call.algorithm = gloo::parseAlgorithm(argv[4]);
  call.count = std::stoull(argv[5]) / call.elementSize;
  const double seconds = simulate(call, topology, {.uplinkRate = std::stod(argv[3])}).seconds;
  std::printf("%s %f\n", std::string(toString(makePlan(call, topology).algorithm)).c_str(),
              seconds * 1e6);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
