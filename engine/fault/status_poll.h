#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/deadline.h"
#include "engine/net/roster.h"

namespace regloo {

/// How long a rank may take to answer before it is called silent.
inline Clock::duration silenceFor(std::chrono::milliseconds timeout) {
  using std::chrono::milliseconds;
  return std::clamp(timeout == gloo::kNoTimeout ? milliseconds::max() : timeout / 4,
                    milliseconds(500), milliseconds(5000));
}

/// Finds out, as a call nears its deadline, where every rank stands. Each tells its neighbours all
/// that it knows whenever that grows, so no rank is needed to pass on another's answer. Engines
/// answer by themselves: a rank that is busy is late, and only one that has stopped is silent.
class StatusPoll {
 public:
  /// Of two reports on one rank, the later in this list counts. One that is held has entered the
  /// call, but its CUDA stream has not got there.
  enum Status : char { kSilent, kLate, kHeld, kEntered, kGone };

  explicit StatusPoll(Roster& roster) : roster_(roster) {}

  /// Returns false if too many polls are under way.
  bool begin(const Key& key, Status own);
  void hear(const FrameHeader& header, const std::string& payload, Status own);
  void enter(const Key& key, Status own);
  /// For a call that has got further since.
  void forget(const Key& key) { polls_.erase(key); }
  /// Tells the neighbours what has changed. Returns when it must next be called.
  Deadline gossip(Clock::time_point now);

  /// For each rank. Empty if no poll of the key was taken.
  std::string statuses(const Key& key) const;
  bool complete(const Key& key) const { return statuses(key).find(kSilent) == std::string::npos; }

 private:
  struct Poll {
    std::string statuses;
    Clock::time_point began;
    Deadline pressAt = kNever;
    bool changed = false;

    void note(size_t rank, char status);
  };

  Poll* join(const Key& key, Status own);

  void press(Poll& poll);

  Roster& roster_;
  std::map<Key, Poll> polls_;
};

}  // namespace regloo
