#pragma once

#include <string>
#include <vector>

#include "engine/fault/stall_probe.h"

namespace regloo {

/// The moments of a wait that has a timeout, if there is no further progress.
struct Countdown {
  Countdown(std::chrono::milliseconds timeout, Clock::time_point since);

  Clock::duration silence;  ///< How long a status poll may take.
  Deadline deadline;
  Deadline pollAt;
};

/// Watches a group's operations for progress, and says who is at fault when their time is up.
class TimeoutMonitor {
 public:
  TimeoutMonitor(Roster& roster, OperationTable& operations, FailureDetector& failure,
                 StallProbe& probe)
      : roster_(roster), operations_(operations), failure_(failure), probe_(probe) {}

  /// Acts on an operation whose `checkAt` has come, and sets that anew.
  void check(Operation& operation, Clock::time_point now);

  /// Whether any operation has waited a while without progress.
  bool stalled() const;

  // For a caller that times its own wait for sends or receives.

  /// The latest progress of a listener's operations, or of any that were started before them.
  Clock::time_point progressOf(const Listener& listener);
  Key pollStatusForMessages();
  bool pollComplete(const Key& poll) const { return probe_.statusPoll().complete(poll); }
  Cause causeOfTimeout(const std::string& what, std::chrono::milliseconds timeout,
                       const std::vector<int>& awaited, const Key& poll);

 private:
  void recordProgress(Operation& operation, Clock::time_point now);
  void shareProgress(Clock::time_point now);
  Deadline probeIfStalled(Collective& collective, Deadline latest, Clock::time_point now);
  Deadline logIfSlow(Operation& operation, Clock::time_point now);
  Deadline lookIntoWait(Operation& operation, Clock::time_point now);
  Key pollKeyForMessages() const;

  Roster& roster_;
  OperationTable& operations_;
  FailureDetector& failure_;
  StallProbe& probe_;
  List<Operation> probing_;
  Clock::time_point sharedAt_;
  Clock::time_point loggedAt_;
};

}  // namespace regloo
