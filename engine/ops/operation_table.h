#pragma once

#include <map>

#include "common/limits.h"
#include "engine/ops/call_counts.h"
#include "engine/ops/matcher.h"
#include "engine/ops/ordinals.h"
#include "engine/ops/plan_cache.h"

namespace regloo {

/// Owns the operations of one group from their start to their end.
class OperationTable {
 public:
  explicit OperationTable(const OperationContext& context)
      : context_(context), matcher_(context.net), plans_(context) {}

  Matcher& matcher() { return matcher_; }
  CallCounts& counts() { return counts_; }
  void countSend(Member& member, size_t bytes) {
    counts_.sends.add(bytes);
    member.traffic.send(bytes);
  }
  void countReceive(Member& member, size_t bytes) {
    counts_.receives.add(bytes);
    member.traffic.receive(bytes);
  }
  /// Adds its wait since the last such call to the statistics.
  void countWait(Operation& operation, Clock::time_point now);
  /// In the order of their start.
  const Operations& active() const { return active_; }
  /// Whether this rank has started the collective. True for any message.
  bool hasEntered(const Key& key) const;

  /// Throws InvalidOperationException if no more can be started.
  void requireRoom() const {
    if (active_.size() >= kMostInFlight) {
      refuseMore();
    }
  }
  /// Gives a call its key. It must then be made inline or launched, before any other.
  Collective& prepare(const gloo::Call& call, Space space);
  void launchPrepared(std::chrono::milliseconds timeout, Listener& listener);
  void launch(std::unique_ptr<Operation> operation, std::chrono::milliseconds timeout,
              Listener& listener);

  /// The operation may be destroyed.
  void finish(Operation& operation, const Outcome& outcome);
  /// The same for one that has succeeded, which is progress for the one behind it.
  void complete(Operation& operation);
  /// When a message last finished that had waited at least half as long as one that began at this
  /// time. A backlog is then being worked off in another order, whereas brisk messages prove
  /// nothing.
  Clock::time_point backlogMovedAt(Clock::time_point began) const {
    return began >= backlog_.reach ? backlog_.movedAt : Clock::time_point();
  }
  /// Makes a listener's sends and receives let go of it and of their buffers. Returns false if a
  /// send had to be dropped for lack of memory.
  bool abandon(const Listener& listener) noexcept;
  /// For the end of the instance of Gloo's classes that has this tag.
  void forgetBuffers(uint32_t tag) { registered_.erase(tag); }
  void forgetAllBuffers() { registered_.clear(); }
  /// Fails all without touching the links, for an engine that will never advance them again.
  void failInPlace(const std::exception_ptr& error) noexcept;

 private:
  [[noreturn]] void refuseMore() const;
  void launchLast(std::chrono::milliseconds timeout, Listener& listener);

  const OperationContext& context_;
  Ordinals ordinals_;
  Matcher matcher_;
  PlanCache plans_;
  Operations active_;
  CallCounts counts_;
  std::map<uint64_t, CallBuffers> registered_;  // Those of instances, between their runs.
  struct {
    Clock::time_point movedAt;
    Clock::time_point reach;  // The earliest beginning of a message that this counts for.
  } backlog_;
};

}  // namespace regloo
