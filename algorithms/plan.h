#pragma once

#include <cstddef>

#include "algorithms/schedule.h"
#include "algorithms/topology.h"
#include "gloo/call.h"
#include "gloo/short_names.h"

namespace regloo {

/// An algorithm, and the most ranks that one step of `Bcube` combines. The `Tree` of an allreduce
/// is binomial, or a star if the radix covers all ranks.
struct Method {
  gloo::AlgorithmKind algorithm;
  int radix = 2;
};

/// How a reduction keeps and sends the sums that lack some ranks.
enum class PartialSums : uint8_t {
  Plain,    ///< Like any other elements, or there are none.
  Counted,  ///< In the call's type. The schedules tell how many ranks each has.
  Wide,     ///< Likewise, but in a wider type.
};

/// How a call will run. It is the same on every rank.
struct Plan {
  gloo::AlgorithmKind algorithm;  ///< Never `Auto`.
  size_t segments;                ///< Schedules to run, one after another; at least 1.
  const char* reason = "";        ///< For the log: a clause that can follow "because".
  int root = 0;  ///< Of an algorithm that needs one, in a collective that has none.
  /// Among very many ranks, the blocks are dealt into so many batches, and a segment slices those
  /// of one. It divides `segments`.
  int batches = 1;
  int radix = 2;  ///< See `Method`.
  PartialSums partialSums = PartialSums::Plain;
  /// Whether lossy compression applies. Each sum is then finished on one rank, schedules tell a
  /// partial sum from a finished one, and a vector is cut only between the codec's blocks.
  bool quantises = false;

  Method method() const { return {algorithm, radix}; }
};

/// Bytes in an element of a partial sum.
inline size_t partialSizeOf(const gloo::Call& call, const Plan& plan) {
  return plan.partialSums == PartialSums::Wide ? gloo::detail::wideSizeOf(call.type)
                                               : call.elementSize;
}

// Neither function reads the call's buffers, tag or timeout.

/// Takes the call's own algorithm, or else chooses one. Throws `EnforceNotMet` if the collective
/// has no such algorithm, for a bad radix, or if the ranks cannot have that many connections. The
/// root and the counts must already be valid.
Plan makePlan(const gloo::Call& call, const Topology& topology);

/// Replaces `schedule` with this rank's steps for one segment. Input and output offsets count
/// from the start of the whole buffers.
void buildSchedule(const gloo::Call& call, const Topology& topology, const Plan& plan, int rank,
                   size_t segment, Schedule& schedule);

}  // namespace regloo
