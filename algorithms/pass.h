#pragma once

#include <cstddef>
#include <numeric>

#include "algorithms/blocks.h"
#include "algorithms/plan.h"

namespace regloo {

/// Whether the call's larger buffer is a block for each rank, as opposed to one vector.
inline bool hasBlocks(gloo::CollectiveKind collective) {
  using enum gloo::CollectiveKind;
  return collective != Allreduce && collective != Reduce && collective != Broadcast &&
         collective != Barrier;
}

inline bool isRooted(gloo::CollectiveKind collective) {
  using enum gloo::CollectiveKind;
  return collective == Reduce || collective == Broadcast || collective == Gather ||
         collective == Gatherv || collective == Scatter;
}

inline bool reduces(gloo::CollectiveKind collective) {
  using enum gloo::CollectiveKind;
  return collective == Allreduce || collective == Reduce || collective == ReduceScatter ||
         collective == ReduceScatterv;
}

/// Whether each step of the call rounds its result to a half type.
inline bool roundsToHalf(const gloo::Call& call) {
  using enum gloo::Op;
  return reduces(call.collective) && gloo::detail::isHalf(call.type) &&
         (call.op == Sum || call.op == Product || call.op == Avg);
}

// These three are for the collectives whose ranks all know the counts.

inline bool hasUnevenBlocks(gloo::CollectiveKind collective) {
  using enum gloo::CollectiveKind;
  return collective == ReduceScatterv || collective == Allgatherv;
}

/// Elements in the block of `rank`, or in the one vector.
inline size_t blockCount(const gloo::Call& call, int rank) {
  if (hasUnevenBlocks(call.collective)) {
    return call.counts[rank];
  }
  return call.collective == gloo::CollectiveKind::Barrier ? 0 : call.count;
}

/// Elements in the larger buffer.
inline size_t totalCount(const gloo::Call& call, int size) {
  if (hasUnevenBlocks(call.collective)) {
    return std::accumulate(call.counts, call.counts + size, size_t{0});
  }
  return blockCount(call, 0) * (hasBlocks(call.collective) ? size : 1);
}

/// One rank's part in one segment of a call. That covers one slice of every block of a cohort.
struct Pass {
  const gloo::Call& call;
  const Topology& topology;
  Plan plan;
  int rank;
  size_t segment;
  Schedule& schedule;

  int cohort() const { return static_cast<int>(segment % plan.cohorts); }

  /// What this segment covers of the block of `owner`, counted from the start of that block, if
  /// that is in its cohort.
  Range slice(int owner) const {
    const Range block{0, blockCount(call, owner)};
    return plan.segments == 1 ? block
                              : Blocks(block, plan.segments / plan.cohorts,
                                       call.elementSize)[segment / plan.cohorts];
  }

  /// The size of the average segment. Choices rest on this, so that all segments choose alike.
  size_t bytes() const {
    return totalCount(call, topology.size()) / plan.segments * call.elementSize;
  }
};

}  // namespace regloo
