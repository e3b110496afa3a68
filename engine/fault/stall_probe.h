#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "engine/fault/failure_detector.h"
#include "engine/fault/status_poll.h"

namespace regloo {

/// Finds the failures of a group that no single link shows, and passes news of them on. It costs
/// nothing until a collective stalls.
///
/// A rank that has waited a while sends a probe, with its call's fingerprint, to all ranks by way
/// of their neighbours. Each compares that with its own call, now or when it gets there. While a
/// probe is open, a rank also spreads word of any rank that is gone. That fails the call if it
/// needs everybody and somebody has yet to enter it, since the dead rank cannot have finished.
class StallProbe final : Timer {
 public:
  /// One rank's version of a call.
  struct RankCall {
    int rank;
    Fingerprint call;
  };

  StallProbe(const OperationContext& context, OperationTable& operations, FailureDetector& failure)
      : Timer(context.scheduler.timers),
        roster_(context.roster),
        net_(context.net),
        operations_(operations),
        failure_(failure),
        statusPoll_(roster_) {}

  /// Whether `onEnter` may have something to do.
  bool expecting() const { return openProbes_ > 0 || !failedCalls_.empty(); }
  void remember(const Key& key, Fingerprint call) {
    recent_[calls_++ % recent_.size()] = {key, call};
  }
  void onEnter(const Key& key, Fingerprint call);
  void probe(const Key& key, Fingerprint call) { hearProbe(key, {roster_.rank(), call}); }
  /// Tells all ranks that data moves in this call, unless somebody has within `interval`.
  void announceProgress(const Key& key, Clock::time_point now, Clock::duration interval);
  /// For data that comes for a call which this rank has finished.
  void onStray(int rank, const FrameHeader& header);
  void hear(const FrameHeader& header, const std::string& payload);
  /// The call fails on each rank when it gets there, so earlier calls still finish. A `mismatch`
  /// also fails the ranks that have returned from it.
  void hearCallFailed(const Key& key, const Cause& cause, bool mismatch = false);

  const StatusPoll& statusPoll() const { return statusPoll_; }
  /// Returns false if too many polls are under way.
  bool pollStatus(const Key& key);
  /// Names a call that another rank is waiting in and this one has not made, if there is one.
  std::string describeOpenProbe() const;
  Cause causeOfMismatch(const Key& key, RankCall first, RankCall second) const;

  /// Has the engine look for ranks that are gone, and pass news on.
  void wake() { checkNow(); }

 private:
  struct Probe {
    RankCall call;
    Clock::time_point heard;
    bool open;  // This rank has yet to enter the call.
  };

  struct FailedCall {
    Cause cause;
    bool mismatch;
  };

  struct ProgressNews {
    uint64_t serial = 0;
    Clock::time_point heard;
  };

  void check(Clock::time_point now) override;
  void forgetOldNews(Clock::time_point now);
  ProgressNews* progressNewsOf(const Key& key, Clock::time_point now);
  void spreadProgress(const Key& key, ProgressNews& news, ProgressNews latest);
  bool agree(const Key& key, RankCall first, RankCall second);
  void hearProbe(const Key& key, RankCall call);
  std::optional<Fingerprint> ownCall(const Key& key) const;
  StatusPoll::Status statusIn(const Key& key) const;
  /// Whether some rank waits in a call that this one has not finished.
  bool stalled() const;
  Deadline lookForGoneRank(Clock::time_point now);
  void hearGone(const Cause& cause);

  Roster& roster_;
  const NetState& net_;
  OperationTable& operations_;
  FailureDetector& failure_;
  StatusPoll statusPoll_;

  std::array<std::pair<Key, Fingerprint>, 32> recent_{};
  size_t calls_ = 0;
  std::map<Key, Probe> probes_;
  size_t openProbes_ = 0;
  Cause goneCause_;
  std::map<Key, FailedCall> failedCalls_;
  std::map<Key, ProgressNews> progress_;  // By space and tag.
  Deadline nextForgetting_{};
};

}  // namespace regloo
