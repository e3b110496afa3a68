#pragma once

#include <cstddef>

#include "algorithms/plan.h"

// How a call is cut up to fit a limit.

namespace regloo {

/// Visits the hosts whose ranks are one cohort of a hierarchical collective on blocks.
template <typename Visit>
void forEachHostOfCohort(const Topology& topology, int root, int cohort, int cohorts, Visit visit) {
  for (int index = cohort; index < topology.hostCount(); index += cohorts) {
    visit((topology.hostOf(root) + index) % topology.hostCount());
  }
}

/// Enough cohorts that segments of `limitBytes` need not slice a block thinner than `leastBytes`.
/// It is 1 on one host, and for algorithms that have no cohorts.
int countCohorts(const gloo::Call& call, const Topology& topology, gloo::AlgorithmKind algorithm,
                 size_t limitBytes, size_t leastBytes);

/// Enough segments that none has more than `limitBytes`, or else one element of each block. The
/// plan gives the algorithm and the cohorts.
size_t countSegments(const gloo::Call& call, const Topology& topology, const Plan& plan,
                     size_t limitBytes);

}  // namespace regloo
