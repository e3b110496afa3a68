#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <stdexcept>

#include "algorithms/plan.h"
#include "algorithms/schedule.h"
#include "gloo/call.h"

// Runs the schedules of all ranks on symbols instead of data, so the counts may be of any size.
// With named peers, ordered links and no overlaps within a round, one order of execution stands
// for all of them.

namespace regloo {

/// The first thing found wrong with a set of schedules.
class ScheduleFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Findings {
  size_t latency;  ///< The most messages on any chain of dependencies.
  /// The most steps that a contribution goes through which round a sum to the call's type.
  size_t roundings;
};

/// Fills an empty schedule with a rank's steps for one segment.
using ScheduleSource = std::function<void(int rank, size_t segment, Schedule&)>;

/// Throws `ScheduleFault` unless, for the calls of all ranks, both in place and not:
/// - steps obey the rules in schedule.h, stay in bounds, read only what has been written, never
///   write the input, and overlap within a round only by trailing;
/// - every message is received, with its own length, and nothing deadlocks without buffering;
/// - each output element has exactly its contributions, once each, and after an allreduce all
///   ranks hold the same expression;
/// - each partial sum is counted, and kept, as `partialSums` says;
/// - no rank leaves a barrier before all have entered or, under Gloo's rules, finishes before
///   those that it sent to have joined, however much is buffered.
Findings checkSchedules(std::span<const gloo::Call> calls, size_t segments,
                        const ScheduleSource& source, PartialSums partialSums = PartialSums::Plain);

}  // namespace regloo
