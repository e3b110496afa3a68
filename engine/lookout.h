#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "engine/census.h"
#include "engine/fingerprint.h"

namespace regloo {

class Group;

/// Finds the failures of a group that no single link shows, and passes news of them on. It costs
/// nothing until a collective stalls.
///
/// A rank that has waited a while sends an *inquiry*, with its call's fingerprint, to all ranks by
/// way of their neighbours. Each compares that with its own call, now or when it gets there. While
/// an inquiry is open, a rank also spreads word of any rank that is *gone*. That *dooms* the call
/// if it needs everybody and somebody has yet to enter it, since the dead rank cannot have
/// finished.
class Lookout {
 public:
  /// One rank's version of a call.
  struct Witness {
    int rank;
    Fingerprint call;
  };

  Lookout(Group& group, Roster& roster, Agenda& agenda)
      : group_(group), roster_(roster), agenda_(agenda), census_(roster) {}

  /// Whether `onEnter` may have something to do.
  bool expecting() const { return openInquiries_ > 0 || !dooms_.empty(); }
  void remember(const Key& key, Fingerprint call) {
    recent_[calls_++ % recent_.size()] = {key, call};
  }
  void onEnter(const Key& key, Fingerprint call);
  void inquire(const Key& key, Fingerprint call);
  /// Tells all ranks that data moves in this call, unless somebody has within `interval`.
  void announceProgress(const Key& key, Clock::time_point now, Clock::duration interval);
  /// For data that comes for a call which this rank has finished.
  void onStray(int rank, const FrameHeader& header);
  void hear(const FrameHeader& header, const std::string& payload);
  /// The call fails on each rank when it gets there, so earlier calls still finish. A `mismatch`
  /// also fails the ranks that have returned from it.
  void hearDoom(const Key& key, const std::string& cause, bool mismatch = false);

  const Census& census() const { return census_; }
  void takeCensus(const Key& key);
  /// Names a call that another rank is waiting in and this one has not made, if there is one.
  std::string describeOpenInquiry() const;
  std::string describeMismatch(const Key& key, Witness first, Witness second) const;

  /// Has the engine call `tend` soon.
  void wake() {
    agenda_.alerted.pushBack(hook_);
    agenda_.alertedAnew = true;
  }
  /// Returns when it must next be called.
  Deadline tend(Clock::time_point now);

 private:
  struct Inquiry {
    Witness witness;
    Clock::time_point heard;
    bool open;  // This rank has yet to enter the call.
  };

  struct Doom {
    std::string cause;
    bool mismatch;
  };

  struct ProgressNews {
    uint64_t serial = 0;
    Clock::time_point heard;
  };

  ProgressNews* progressNewsOf(const Key& key, Clock::time_point now);
  void spreadProgress(const Key& key, ProgressNews& news, ProgressNews latest);
  void hearInquiry(const Key& key, Witness witness);
  bool agree(const Key& key, Witness first, Witness second);
  std::optional<Fingerprint> ownCall(const Key& key) const;
  /// Whether some rank waits in a call that this one has not finished.
  bool stalled() const;
  Deadline lookForGoneRank(Clock::time_point now);
  void hearGone(const std::string& cause);

  Group& group_;
  Roster& roster_;
  Agenda& agenda_;
  Hook<Lookout> hook_{this};
  Census census_;

  std::array<std::pair<Key, Fingerprint>, 32> recent_{};
  size_t calls_ = 0;
  std::map<Key, Inquiry> inquiries_;
  size_t openInquiries_ = 0;
  std::string goneCause_;
  std::map<Key, Doom> dooms_;
  std::map<Key, ProgressNews> progress_;  // By space and tag.
};

}  // namespace regloo
