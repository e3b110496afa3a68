#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <tuple>

#include "gloo/context.h"
#include "gloo/short_names.h"
#include "python/core/region.h"

namespace regloo::python {

class Group;

/// One call of the user's: calls of the library, and the steps around them, such as copying into
/// strided outputs. Whoever waits for it runs those steps. Only an operation that is delayed or
/// attended, or that one of those follows, involves another thread.
///
/// It is submitted to its group's `StartQueue`, admitted to the `Scheduler`, and started. It has
/// ended when its own work is done, and a collective has finished when all earlier ones have too.
class Operation : public std::enable_shared_from_this<Operation> {
 public:
  using Step = std::function<void()>;

  enum class Kind : uint8_t {
    Collective,
    Barrier,  ///< A collective that starts only when the earlier ones have finished.
    Marker,   ///< Finishes in order with the collectives, but other ranks need not have it.
    Send,
    Receive,  ///< Starts even if its memory is in use, so that a sender never waits for that.
    Local,    ///< Follows only what it is told to.
  };

  /// Messages match in the order of starting, for each route.
  struct Route {
    Kind kind;
    int tag;
    int peer;
    bool operator<(const Route& other) const {
      return std::tie(kind, tag, peer) < std::tie(other.kind, other.tag, other.peer);
    }
    bool competesWith(const Route& other) const;
  };

  /// `name` must be a literal.
  Operation(std::shared_ptr<Group> group, Kind kind, const char* name,
            std::chrono::milliseconds timeout);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  Group& group() const { return *group_; }
  gloo::Context& context() const;
  Kind kind() const { return kind_; }
  const char* name() const { return name_; }
  std::chrono::milliseconds timeout() const { return timeout_; }
  const Route& route() const { return route_; }
  const std::vector<Access>& accesses() const { return accesses_; }

  // For whoever builds it, and for its steps.

  /// Memory that a step allocates need not be declared, and is ignored.
  void uses(Access access);
  void setRoute(int peer, int tag) { route_ = {kind_, tag, peer}; }
  /// It starts after `other` has ended, and fails if that does.
  void dependOn(std::shared_ptr<Operation> other) { prerequisites_.push_back(std::move(other)); }
  /// The step runs when the operation starts, or now if it has. Only steps may touch its memory.
  void onStart(Step step);
  /// The step runs once all calls so far have succeeded. It may add calls and steps.
  void then(Step step) { steps_.push_back(std::move(step)); }
  /// Starts a collective call, with the operation's tag and timeout.
  void add(gloo::Call call);
  /// Starts a message. Its time runs only once it is waited for, as with the gloo backend.
  void addMessage(const void* data, size_t bytes, gloo::DeviceStream stream,
                  gloo::DataType type = gloo::DataType::Opaque);
  /// For a receive that is starting: it must use a buffer of its own, and copy that in a step.
  bool isMemoryInUse() const { return stepBlockers_ > 0; }
  bool isLastStep() const { return started_ && steps_.empty(); }
  /// The first call. That of a receive has the sender and the size.
  gloo::Work firstCall() const { return calls_.empty() ? gloo::Work() : calls_.front(); }

  /// Ends the building. It starts now unless something must come first, and throws if that fails.
  /// `awaited` promises that `waitFor` or `attend` follows at once.
  void submit(bool awaited);

  // For any thread.

  /// Whether it finished in that time. The waiting thread does the library's work, and the steps
  /// of whatever the operation follows.
  bool waitFor(std::chrono::milliseconds patience);
  /// Starts the time of its messages, and of those that it follows.
  void startClock();
  /// From now on it finishes, and is announced, without being waited for.
  void attend();
  /// Announces a finished operation, after the attended collectives that came before it.
  void announce();

  bool isMessage() const { return kind_ == Kind::Send || kind_ == Kind::Receive; }
  bool finishesInOrder() const { return kind_ <= Kind::Marker; }
  bool finished() const { return finished_; }
  /// Throws if a call that its stream was left to wait for has failed by now. It must have
  /// finished.
  void checkQueuedCalls() const;
  /// Of a finished operation.
  std::exception_ptr error() const { return outcome_; }

 protected:
  /// Runs a step in whatever setting it needs.
  virtual void perform(const Step& step) { step(); }
  /// The exception being handled, as the user should see it.
  virtual std::exception_ptr translate() const { return std::current_exception(); }
  bool isSubmitted() const { return submitted_; }
  /// Its buffers may be released. No lock is held.
  virtual void onEnd() {}
  /// Tells those who listen, and returns once somebody has. It may be called often.
  virtual void onAnnounce() {}

 private:
  friend class Scheduler;
  friend class StartQueue;

  struct Predecessor {
    bool hasCleared() const {
      return untilEnd ? operation->links_.ended : operation->links_.started;
    }

    std::shared_ptr<Operation> operation;
    bool untilEnd;
  };

  /// Guarded by the scheduler's mutex.
  struct Links {
    std::shared_ptr<Operation> self;  // From its admission until it has ended.
    std::vector<Predecessor> predecessors;
    size_t cleared = 0;  // So many of the first predecessors are known to have.
    std::vector<std::shared_ptr<Operation>> startAfterStart, startAfterEnd, stepAfterEnd;
    uint64_t position = 0;  // Among those that finish in order, from 1.
    bool awaitsEarlier = false;
    std::atomic<bool> started = false;  // Of a message.
    std::atomic<bool> ended = false;
  };

  /// Runs the steps that are due. Returns the call that holds up the rest, if there is one.
  std::optional<gloo::Work> advance();
  void start();
  void noteError();
  void track(gloo::Work call, bool queued);
  std::optional<gloo::Work> firstUnfinished();
  void follow();
  void resume();
  void applyTimeout();

  const std::shared_ptr<Group> group_;
  const Kind kind_;
  const char* const name_;
  const std::chrono::milliseconds timeout_;

  // Constant once it has been submitted.
  std::vector<Access> accesses_;
  Route route_{};
  bool submitted_ = false;

  std::mutex mutex_;
  std::vector<std::shared_ptr<Operation>> prerequisites_;
  std::vector<Step> starts_;
  std::list<Step> steps_;
  std::vector<gloo::Work> calls_;
  std::vector<gloo::Work> queuedCalls_;  // Nothing on the host waits for them.
  size_t finishedCalls_ = 0;
  gloo::Work untimed_;
  bool awaited_ = false;  // And its calls come one at a time, so each may be finished on the spot.
  bool started_ = false;
  bool ended_ = false;
  bool groupFailed_ = false;  // `error_` is a failure of the library.
  std::exception_ptr error_;
  std::exception_ptr startError_;

  // Set by the scheduler.
  Links links_;
  uint32_t tag_ = 0;
  bool delayed_ = false;
  std::atomic<size_t> startBlockers_ = 1;  // The first is its admission.
  std::atomic<size_t> stepBlockers_ = 0;
  std::exception_ptr outcome_;
  std::atomic<bool> finished_ = false;

  std::atomic<bool> timed_;
  std::atomic<bool> followed_ = false;  // The completer advances it.
  std::atomic<bool> attended_ = false;  // And announces it.
};

}  // namespace regloo::python
