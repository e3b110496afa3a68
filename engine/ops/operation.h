#pragma once

#include <exception>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/aligned_buffer.h"
#include "engine/base/timer_queue.h"
#include "engine/net/inbox.h"
#include "engine/net/outbox.h"
#include "engine/net/roster.h"
#include "engine/ops/explanations.h"
#include "engine/ops/gpu_tasks.h"
#include "engine/ops/listener.h"
#include "engine/trace/trace.h"

namespace regloo {

/// Thrown inside an operation that has found ranks to disagree.
struct Disagreement : std::exception {
  Disagreement(std::vector<int> ranks, std::string text)
      : cause(ErrorCode::Mismatch, std::move(ranks), std::move(text)) {}
  Cause cause;
};

/// What the operations of one engine share.
struct Scheduler {
  RunQueue runnable;
  TimerQueue timers;
  AlignedBuffer spareScratch;
  GpuTasks gpuTasks{runnable};
  // Null unless asked for.
  const std::unique_ptr<Explanations> explanations = Explanations::fromSettings();
  const std::unique_ptr<Trace> trace = Trace::fromSettings();
};

/// The group, as its operations see it.
class OperationOwner {
 public:
  /// Advances the operation, and deals with its end.
  virtual void run(Operation& operation) = 0;
  /// Looks into its wait, and sets its `checkAt` anew.
  virtual void check(Operation& operation, Clock::time_point now) = 0;
  /// Fails the group on every rank.
  virtual void abort(const Cause& cause) = 0;

 protected:
  ~OperationOwner() = default;
};

struct OperationContext {
  OperationOwner& owner;
  Roster& roster;
  NetState& net;
  Scheduler& scheduler;
};

/// How far the look into an operation's long wait has got.
struct TimeoutState {
  enum class Progress : uint8_t { None, Elsewhere, Own };
  enum class Probe : uint8_t { None, Deferred, Sent };

  /// When its timeout began to run.
  Clock::time_point since() const { return std::max(*began, progressAt); }

  std::optional<Clock::time_point> began;
  Progress progress = Progress::None;  ///< Since it was last looked at.
  Clock::time_point progressAt{};
  uint64_t departures = 0;
  Probe probe = Probe::None;
  std::optional<Key> statusPoll;
  Deadline verdictBy{};
  // In either case it is bound to fail, and waits only to learn the cause.
  bool overdue = false;
  std::optional<int> missingRank;

  Clock::time_point countedUntil{};  ///< Its wait before then is in the statistics.
  int awaitedRank = -1;              ///< At that time.
  bool logged = false;
};

using Operations = std::list<std::unique_ptr<Operation>>;
using OperationIndex = Index<StreamName, Operation>;

/// A collective, a send or a receive in flight. It is passive: its group owns it, and whichever
/// thread drives the engine advances it.
class Operation : public Task, public Timer {
 public:
  enum class Kind : uint8_t { Collective, Send, Receive, Rma };

  Operation(const OperationContext& context, Kind kind)
      : Task(context.scheduler.runnable),
        Timer(context.scheduler.timers),
        kind(kind),
        context_(context) {}
  virtual ~Operation() = default;

  /// Does a bounded amount of work, and returns whether the operation is complete. If it is not,
  /// it has arranged to be woken. Throws RankGone, or anything that must fail the whole group.
  virtual bool advance() = 0;

  /// Lets go of the caller's buffer. Returns false if nothing remains to be done without it.
  virtual bool abandon() { return false; }

  /// Returns once no other rank can reach its buffers in host memory. It uses no link.
  virtual void releaseBuffers() noexcept {}

  /// Whether closing now would lose a message that its sender is not going to wait for.
  virtual bool lingering() const { return false; }

  /// Changes as the links that it waits for take its data away. 0 if it waits for none to do so.
  virtual uint64_t departures() { return 0; }

  /// For errors: "allreduce of 1024 float32".
  virtual std::string describe() const = 0;
  /// For errors: the ranks that it is waiting for.
  virtual std::vector<int> awaited() const = 0;
  /// One of those, or -1. It allocates nothing.
  virtual int firstAwaited() const = 0;
  virtual Outcome success() const { return {}; }
  /// Null unless it is a collective.
  virtual const Key* callKey() const { return nullptr; }
  /// For errors: "allreduce of 1024 float32, call 3,".
  std::string describeWithKey() const;

  /// Queues the operation. The clock is first read once it has kept somebody waiting.
  void launch(Listener& listener, std::chrono::milliseconds newTimeout) {
    listener_ = &listener;
    listener.operations.pushBack(listenerHook_);
    timeout = newTimeout;
    timeoutState = {};
    checkSoon();
    wake();
    if (gpu) {
      context_.scheduler.gpuTasks.noteStart();
    }
    if (context_.scheduler.trace) {
      beginSpan();
    }
  }

  /// Takes it out of all queues.
  void retire(const Outcome& outcome) {
    leaveRunQueue();
    disarm();
    entry.unlink();
    probeHook.unlink();
    if (span_ || context_.scheduler.explanations) {
      report(outcome);
    }
  }

  bool abandoned() const { return listener_ == nullptr; }
  /// Null if it has been taken before.
  Listener* takeListener() {
    listenerHook_.unlink();
    return std::exchange(listener_, nullptr);
  }

  /// Has no effect on one that is bound to fail.
  void restartClock(std::chrono::milliseconds newTimeout) {
    if (!timeoutState.overdue && !timeoutState.missingRank) {
      timeout = newTimeout;
      timeoutState = {};
      checkSoon();
    }
  }

  /// It reads no clock, but has the next look at the timers do so.
  void noteProgress(TimeoutState::Progress progress) {
    if (timeoutState.began && progress > timeoutState.progress) {
      timeoutState.progress = progress;
      checkSoon();
    }
  }

  /// Whether a stream waits for it, and perhaps no caller.
  bool isQueued() const { return gpu && gpu->form() == GpuTask::Form::Queued; }

  const Kind kind;
  std::shared_ptr<GpuTask> gpu;       ///< Null for host memory.
  Operations::iterator slot;          ///< Its place in the OperationTable.
  OperationIndex::Entry entry{this};  ///< Its place in the Matcher.
  Hook<Operation> probeHook{this};    ///< Its place among those that have sent a stall probe.
  std::chrono::milliseconds timeout{};
  TimeoutState timeoutState;

 protected:
  Roster& roster() const { return context_.roster; }

  const OperationContext& context_;

 private:
  void run() final { context_.owner.run(*this); }
  void check(Clock::time_point now) final { context_.owner.check(*this, now); }
  void beginSpan() noexcept;
  void report(const Outcome& outcome) noexcept;

  Listener* listener_ = nullptr;
  Hook<Operation> listenerHook_{this};
  std::optional<Trace::Span> span_;
};

}  // namespace regloo
