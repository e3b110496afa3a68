#pragma once

#include <cstddef>
#include <numeric>

#include "algorithms/blocks.h"
#include "algorithms/catalog.h"
#include "algorithms/plan.h"

namespace regloo {

/// Whether each step of the call rounds its result to a half type.
inline bool roundsToHalf(const gloo::Call& call) {
  using enum gloo::Op;
  return reduces(call.collective) && gloo::detail::isHalf(call.type) &&
         (call.op == Sum || call.op == Product || call.op == Avg);
}

// These two are for the collectives whose ranks all know the counts.

/// Elements in the block of `rank`, or in the one vector.
inline size_t blockCount(const gloo::Call& call, int rank) {
  if (hasSharedCounts(call.collective)) {
    return call.counts[rank];
  }
  return traitsOf(call.collective).data == CollectiveTraits::kNoData ? 0 : call.count;
}

/// Elements in the larger buffer.
inline size_t totalCount(const gloo::Call& call, int size) {
  if (hasSharedCounts(call.collective)) {
    return std::accumulate(call.counts, call.counts + size, size_t{0});
  }
  return blockCount(call, 0) * (hasBlocks(call.collective) ? size : 1);
}

/// One rank's part in one segment of a call. That covers one slice of every block of a batch.
struct SegmentView {
  const gloo::Call& call;
  const Topology& topology;
  Plan plan;
  int rank;
  size_t segment;
  Schedule& schedule;

  int batch() const { return static_cast<int>(segment % plan.batches); }

  /// What this segment covers of the block of `owner`, counted from the start of that block, if
  /// that is in its batch.
  Range slice(int owner) const {
    const Range block{0, blockCount(call, owner)};
    const bool cutsWholeLines = plan.quantises && !hasBlocks(call.collective);
    return plan.segments == 1 ? block
                              : Blocks(block, plan.segments / plan.batches, call.elementSize,
                                       cutsWholeLines)[segment / plan.batches];
  }

  /// The size of the average segment. Choices rest on this, so that all segments choose alike.
  size_t bytes() const {
    return totalCount(call, topology.size()) / plan.segments * call.elementSize;
  }
};

}  // namespace regloo
