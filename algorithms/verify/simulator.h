#pragma once

#include <cstddef>
#include <functional>

#include "algorithms/plan.h"

// The cost simulator: it runs the schedules of all ranks on a clock instead of data. Only the tests
// and the benchmarks link it.

namespace regloo {

/// Hosts on a switch that never blocks, with a core for each rank. In seconds and bytes.
struct Cluster {
  double uplinkRate = 12.5e9;  ///< Of a host, each way, shared by its ranks.
  double networkLatency = 10e-6;
  double networkOverhead = 2e-6;  ///< What a core spends to send or receive one piece.
  double localLatency = 0.2e-6;
  double localOverhead = 0.05e-6;
  double coreRate = 10e9;  ///< At which a core copies or reduces one operand.

  size_t pieceBytes = size_t{256} << 10;
  size_t windowBytes = size_t{2} << 20;  ///< How far a sender may be ahead of its receiver.
  /// Pieces grow so that no step has more. Fewer are quicker to simulate, and overlap less.
  size_t mostPieces = 256;
};

/// All but the time are of the worst rank or host.
struct Prediction {
  double seconds = 0;  ///< From when all ranks start together until the last has finished.
  size_t peers = 0;
  size_t uplinkBytes = 0;  ///< Sent.
};

/// What all ranks do, in schedules that run one after another.
struct Workload {
  size_t segments;
  size_t elementSize;
  std::function<void(int rank, size_t segment, Schedule& schedule)> build;
  size_t partialSize = elementSize;  ///< See `partialSizeOf`.
};

/// Throws `std::logic_error` if the schedules deadlock.
Prediction simulate(const Workload& workload, const Topology& topology, const Cluster& cluster);

/// For a call that all ranks make alike, with the plan that the library would choose.
Prediction simulate(const gloo::Call& call, const Topology& topology, const Cluster& cluster);

}  // namespace regloo
