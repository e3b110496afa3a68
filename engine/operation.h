#pragma once

#include <exception>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/deadline.h"
#include "engine/inbox.h"
#include "engine/outbox.h"

namespace regloo {

class Group;

/// How an operation ended.
struct Outcome {
  std::exception_ptr error;
  int rank = -1;     ///< The other end of a send or a receive.
  size_t bytes = 0;  ///< The size of its message.
};

/// Hears, under the engine's lock, that an operation has ended and has let go of its buffers.
class Listener {
 public:
  virtual void finished(const Outcome& outcome) = 0;

 protected:
  ~Listener() = default;
};

/// A collective, a send or a receive in flight. It is passive: its group owns it, and whichever
/// thread drives the engine advances it.
class Operation {
 public:
  using Slot = std::list<std::unique_ptr<Operation>>::iterator;
  enum Role : uint8_t { kCollective, kSend, kReceive, kRoleCount };

  Operation(Group& group, Agenda& agenda, Role role) : group(group), role(role), agenda_(agenda) {}
  virtual ~Operation() = default;

  /// Does a bounded amount of work, and returns whether the operation is complete. If it is not,
  /// it has arranged to be woken. Throws RankGone, or anything that must fail the whole group.
  virtual bool advance() = 0;

  /// Takes a stream that has no owner yet, if it is the one awaited. May leave a spare instead.
  virtual bool adopt(std::unique_ptr<Inbox>& /*stream*/) { return false; }
  /// The adopted stream that a frame continues, if any.
  virtual Inbox* inboxFor(const FrameHeader& /*header*/) { return nullptr; }
  /// The stream that a Grant, an Ack or a Target answers, if any.
  virtual Outbox* outboxFor(const FrameHeader& /*header*/) { return nullptr; }

  /// Lets go of the caller's buffer. Returns false if nothing remains to be done without it.
  virtual bool abandon() { return false; }

  /// Returns once the GPU has stopped working on its buffers.
  virtual void leaveGpu() noexcept {}

  /// Whether closing now would lose a message that its sender is not going to wait for.
  virtual bool lingering() const { return false; }

  /// Changes as the links that it waits for take its data away. 0 if it waits for none to do so.
  virtual uint64_t departures() { return 0; }

  /// For errors: "allreduce of 1024 float32".
  virtual std::string describe() const = 0;
  /// For errors: the ranks that it is waiting for.
  virtual std::vector<int> awaited() const = 0;
  virtual Outcome success() const { return {}; }

  const Agenda& agenda() const { return agenda_; }
  void wake() { agenda_.runnable.pushBack(runnableHook_); }

  /// Queues the operation. The clock is first read once it has kept somebody waiting.
  void launch(Listener& newListener, std::chrono::milliseconds newTimeout) {
    listener = &newListener;
    timeout = newTimeout;
    vigil = {};
    agenda_.unchecked.pushBack(timedHook_);
    agenda_.inFlight.pushBack(inFlightHook_);
    wake();
    if (agenda_.trace) {
      beginSpan();
    }
  }

  /// Has no effect on one that is bound to fail.
  void restartClock(std::chrono::milliseconds newTimeout) {
    if (!vigil.overdue && !vigil.missingRank) {
      timeout = newTimeout;
      vigil = {};
      moveTimerTo(agenda_.unchecked);
    }
  }

  enum class Progress : uint8_t { None, Elsewhere, Own };
  /// It reads no clock, but has the next look at the timers do so.
  void noteProgress(Progress progress) {
    if (vigil.began && progress > vigil.progress) {
      vigil.progress = progress;
      moveTimerTo(agenda_.unchecked);
    }
  }

  void moveTimerTo(List<Operation>& list) {
    timedHook_.unlink();
    list.pushBack(timedHook_);
  }

  void land(const Outcome& outcome) {
    inFlightHook_.unlink();
    startedHook.unlink();
    runnableHook_.unlink();
    timedHook_.unlink();
    if (span_ || agenda_.explanations) {
      report(outcome);
    }
  }

  /// Fails it behind its group's back, for an engine that will never advance it again.
  void forsake(const std::exception_ptr& error) noexcept;

  Group& group;
  const Role role;
  Slot slot;  ///< Its place in the group's list.
  Hook<Operation> startedHook{this};
  Listener* listener = nullptr;  ///< Null once abandoned.
  std::chrono::milliseconds timeout{};

  /// How far its group has got with looking into a long wait.
  struct Vigil {
    Deadline checkAt{};
    std::optional<Clock::time_point> began;
    Progress progress = Progress::None;  // Since it was last looked at.
    Clock::time_point progressAt{};
    uint64_t departures = 0;
    bool inquired = false;
    std::optional<Key> census;
    Deadline verdictBy{};
    // In either case it is bound to fail, and waits only to learn the cause.
    bool overdue = false;
    std::optional<int> missingRank;

    /// When its timeout began to run.
    Clock::time_point since() const { return std::max(*began, progressAt); }
  } vigil;

 protected:
  /// Runs one of the functions of engine/gpu.h, and completes the text of its errors.
  template <typename Open>
  auto onGpu(Open open) try {
    return open();
  } catch (...) {
    reportGpuFailure();
  }

  Agenda& agenda_;

 private:
  [[noreturn]] void reportGpuFailure();
  void beginSpan() noexcept;
  void report(const Outcome& outcome) noexcept;

  std::optional<Trace::Span> span_;
  Hook<Operation> inFlightHook_{this};
  Hook<Operation> runnableHook_{this};
  Hook<Operation> timedHook_{this};
};

}  // namespace regloo
