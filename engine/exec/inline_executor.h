#pragma once

#include <vector>

#include "algorithms/schedule.h"
#include "engine/base/spin_wait.h"
#include "engine/net/roster.h"
#include "kernels/combiner.h"

namespace regloo {

/// Larger messages gain more from being cut into pieces that overlap.
constexpr size_t kMostInlineBytes = size_t{128} << 10;

/// The small-message path. It runs a schedule's steps one after another, straight on the links,
/// for as long as each message is a single frame and is the next to arrive. It decides nothing: at
/// the first surprise or delay it stops between two steps, and the executor goes on from there.
class InlineExecutor {
 public:
  explicit InlineExecutor(NetState& net) : net_(net) {}

  /// Takes the schedule if it has no scratch, and one small message at most each way for any rank.
  /// `frame` has what all the call's frames share, but for their tag and ordinal.
  void compile(const Schedule& schedule, size_t elementSize, const FrameHeader& frame,
               Roster& roster);
  void clear() { steps_.clear(); }
  bool usable() const { return !steps_.empty(); }

  /// Returns whether the call is complete. If not, the first `stepsDone` steps are.
  bool run(const Key& key, const char* input, char* output, HostCombiner& combiner, SpinWait& spin);
  size_t longestMessage() const { return longestMessage_; }
  size_t stepsDone() const { return stepsDone_; }
  /// The ranks that the schedule sends to.
  const std::vector<Member*>& receivers() const { return receivers_; }

 private:
  struct Place {
    Member* member;
    FrameHeader frame;  // To or from the member. Building it for each call would stall the core.
    bool isOutput;      // If there is no member.
    size_t offset;
    int partial;
  };
  struct Step {
    size_t count;
    size_t bytes;
    std::span<Place> sources;
    std::span<Place> destinations;
  };

  char* address(const Place& place) const {
    return (place.isOutput ? output_ : const_cast<char*>(input_)) + place.offset;
  }
  bool canSend(const Step& step) const;
  bool form(const Step& step, HostCombiner& combiner, SpinWait& spin, const char*& result);
  bool collect(const Step& step, SpinWait& spin);
  void deliver(const Step& step, const char* result);
  void flush();

  NetState& net_;
  std::vector<Place> places_;
  std::vector<Step> steps_;
  std::vector<Member*> receivers_;
  std::vector<FoldSource> pieces_;
  size_t longestMessage_ = 0;

  const char* input_ = nullptr;
  char* output_ = nullptr;
  size_t stepsDone_ = 0;
  bool departed_ = true;
  bool flushed_ = true;
};

}  // namespace regloo
