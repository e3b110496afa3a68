#pragma once

#include <cstddef>

#include "algorithms/plan.h"

// How a call is cut up to fit a limit.

namespace regloo {

/// Visits the hosts whose ranks are one batch of a hierarchical collective on blocks.
template <typename Visit>
void forEachHostOfBatch(const Topology& topology, int root, int batch, int batches, Visit visit) {
  for (int index = batch; index < topology.hostCount(); index += batches) {
    visit((topology.hostOf(root) + index) % topology.hostCount());
  }
}

/// Enough batches that segments of `limitBytes` need not slice a block thinner than `leastBytes`.
/// It is 1 on one host, and for algorithms that have no batches.
int countBatches(const gloo::Call& call, const Topology& topology, gloo::AlgorithmKind algorithm,
                 size_t limitBytes, size_t leastBytes);

/// Enough segments that none has more than `limitBytes`, or else one element of each block. The
/// plan gives the algorithm and the batches.
size_t countSegments(const gloo::Call& call, const Topology& topology, const Plan& plan,
                     size_t limitBytes);

}  // namespace regloo
