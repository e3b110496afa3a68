// The timing loop shared by every library under comparison, so that all are measured alike.

#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "sweep_cores.h"
#include "sweep_library.h"
#include "sweep_workload.h"

namespace sweep {

inline std::string fromLauncher(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  if (value == nullptr) {
    throw std::runtime_error(variable + " is not set; start this program with its launcher");
  }
  return value;
}

inline Place placeFromLauncher() {
  return {std::stoi(fromLauncher("RANK")), std::stoi(fromLauncher("WORLD_SIZE"))};
}

inline Place placeFromMpiexec() {
  const std::string prefix =
      std::getenv("OMPI_COMM_WORLD_RANK") != nullptr ? "OMPI_COMM_WORLD_" : "PMI_";
  return {std::stoi(fromLauncher(prefix + "RANK")), std::stoi(fromLauncher(prefix + "SIZE"))};
}

/// All that has crossed the loopback interface.
inline size_t loopbackBytes() {
  std::ifstream counters("/proc/net/dev");
  std::string word;
  while (counters >> word && word != "lo:") {
  }
  size_t bytes = 0;
  counters >> bytes;
  return bytes;
}

/// Microseconds for one call: the median over batches of the slowest rank's mean. The batches
/// take about `budget` microseconds in all; there are three at least, unless calls are very slow.
inline double measure(Library& library, Workload& workload, double budget) {
  constexpr int kBatches = 7;
  constexpr double kOverrun = 8;

  const auto batch = [&](int calls) {
    library.max(0);  // As a barrier.
    const double start = nowMicroseconds();
    for (int call = 0; call < calls; call++) {
      workload.call();
    }
    return library.max(nowMicroseconds() - start);
  };

  batch(workload.cycle());  // Opens connections and allocates scratch memory.
  const double share = budget / kBatches;
  int calls = 1;
  std::vector<double> times;
  double spent = 0;
  while (times.size() < kBatches && spent <= (times.size() < 3 ? kOverrun : 1) * budget) {
    const double time = batch(calls);
    times.push_back(time);
    spent += time;
    if (time < share / 2) {
      calls = static_cast<int>(calls * std::min(16.0, share / std::max(time, 1.0)));
      times.clear();
      spent = 0;
    }
  }
  std::sort(times.begin(), times.end());
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2 / calls;
}

/// The arguments are the milliseconds for a cell, and the cells. Rank 0 prints "started", and then
/// "time CELL MICROSECONDS LOOPBACK_BYTES DISTANCE_BEFORE DISTANCE_AFTER [ALGORITHM]", for one
/// call, once all have verified it.
inline void run(Library& library, Place place, const std::vector<std::string>& arguments) {
  if (arguments.size() < 2) {
    throw std::invalid_argument("expected MILLISECONDS COLLECTIVE:BYTES[:VARIANT]...");
  }
  const auto print = [place](const std::string& line) {
    if (place.rank == 0) {
      std::puts(line.c_str());
      std::fflush(stdout);
    }
  };
  const double budget = std::stod(arguments[0]) * 1000;
  Memory input;
  Memory output;
  library.max(0);
  print("started");
  for (auto text = arguments.begin() + 1; text != arguments.end(); ++text) {
    const Cell cell = parseCell(*text);
    Workload workload(library, place, cell, input, output);
    const std::string algorithm = library.prepare(cell, workload.count());
    const double legs = cell.collective == Collective::Pingpong ? 2 : 1;
    const double distanceBefore = surveyCores(library, place);
    const size_t before = loopbackBytes();
    const double microseconds = measure(library, workload, budget) / legs;
    const size_t crossed = (loopbackBytes() - before) / workload.calls();
    const double distanceAfter = surveyCores(library, place);
    workload.verify();
    library.max(0);
    print("time " + *text + " " + std::to_string(microseconds) + " " + std::to_string(crossed) +
          " " + std::to_string(distanceBefore) + " " + std::to_string(distanceAfter) + " " +
          algorithm);
  }
}

/// Calls `body` with the program's arguments, and turns what it throws into an exit status.
template <typename Body>
int guardedMain(int argc, char** argv, Body body) {
  try {
    body(std::vector<std::string>(argv + 1, argv + argc));
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return EXIT_FAILURE;
  }
}

}  // namespace sweep
