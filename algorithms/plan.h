#pragma once

#include <cstddef>

#include "algorithms/schedule.h"
#include "algorithms/topology.h"
#include "gloo/call.h"

namespace regloo {

/// How a call will run. It is the same on every rank.
struct Plan {
  gloo::AlgorithmKind algorithm;  ///< Never `Auto`.
  size_t segments;                ///< Schedules to run, one after another; at least 1.
  const char* reason = "";        ///< For the log: a clause that can follow "because".
  int root = 0;  ///< Of an algorithm that needs one, in a collective that has none.
  /// Among very many ranks, the blocks are dealt into so many cohorts, and a segment slices those
  /// of one. It divides `segments`.
  int cohorts = 1;
};

// Neither function reads the call's buffers, type, operator, tag or timeout.

/// Takes the call's own algorithm, or else chooses one. Throws `EnforceNotMet` if the collective
/// has no such algorithm, for a bad radix, or if the ranks cannot have that many connections. The
/// root and the counts must already be valid.
Plan makePlan(const gloo::Call& call, const Topology& topology);

/// Replaces `schedule` with this rank's steps for one segment. Input and output offsets count
/// from the start of the whole buffers.
void buildSchedule(const gloo::Call& call, const Topology& topology, const Plan& plan, int rank,
                   size_t segment, Schedule& schedule);

}  // namespace regloo
