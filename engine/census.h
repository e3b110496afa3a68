#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/deadline.h"
#include "engine/roster.h"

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
class Census {
 public:
  /// Of two reports on one rank, the later in this list counts. One that is held has entered the
  /// call, but its CUDA stream has not got there.
  enum Standing : char { kSilent, kLate, kHeld, kEntered, kGone };

  explicit Census(Roster& roster) : roster_(roster) {}

  void begin(const Key& key, Standing own);
  void hear(const FrameHeader& header, const std::string& payload, Standing own);
  void enter(const Key& key, Standing own);
  /// For a call that has got further since.
  void forget(const Key& key) { counts_.erase(key); }
  /// Tells the neighbours what has changed. Returns when it must next be called.
  Deadline gossip(Clock::time_point now);

  /// For each rank. Empty if no census of the key was taken.
  std::string standings(const Key& key) const;
  bool complete(const Key& key) const { return standings(key).find(kSilent) == std::string::npos; }

 private:
  struct Count {
    std::string standings;
    Clock::time_point began;
    Deadline pressAt = kNever;
    bool changed = false;

    void note(size_t rank, char standing);
  };

  Count* join(const Key& key, Standing own);

  void press(Count& count);

  Roster& roster_;
  std::map<Key, Count> counts_;
};

}  // namespace regloo
