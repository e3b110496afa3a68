#pragma once

#include <condition_variable>
#include <exception>
#include <memory>

#include "engine/base/callback_thread.h"
#include "engine/base/engine_lock.h"
#include "engine/base/exit_hook.h"
#include "engine/base/spin_wait.h"
#include "engine/progress/burst.h"
#include "engine/progress/dispatcher.h"
#include "engine/progress/helper_thread.h"

namespace regloo {

/// Refers to a predicate that outlives it.
class Condition {
 public:
  template <typename Predicate>
  Condition(const Predicate& predicate)  // NOLINT(google-explicit-constructor)
      : predicate_(&predicate), test_([](const void* erased) -> bool {
          return (*static_cast<const Predicate*>(erased))();
        }) {}

  bool holds() const { return test_(predicate_); }

 private:
  const void* predicate_;
  bool (*test_)(const void*);
};

/// Decides which thread drives a Dispatcher. A thread that waits does the work, for everyone;
/// further waiters follow, asleep. A helper thread drives only when nobody waits. It never runs
/// the users' callbacks, so it is always free to answer peers.
class Engine {
 public:
  static std::shared_ptr<Engine> create(Transports transports);

  /// Whether this process is a fork of the one that made the engine, and must not touch it.
  bool inherited() const { return generation_ != forkGeneration(); }

  /// A thread's exclusive use of the engine. What it starts is under way by the time it ends.
  class Guard {
   public:
    explicit Guard(Engine& engine);
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard();

    Dispatcher& dispatcher() const { return engine_.dispatcher_; }
    /// Nothing if another thread is driving, the engine is due to be looked after, or calls must
    /// take the general path.
    std::optional<SpinWait> spinWait() const {
      if (engine_.driver_ != Driver::None || engine_.helper_.sweepDue() ||
          !engine_.inlineAllowed_) {
        return std::nullopt;
      }
      return std::make_optional<SpinWait>(engine_.lock_, engine_.dispatcher_.net().waiting);
    }
    /// Comes before the start of a call that is not waited for. If that is one of a burst, it will
    /// get under way with the next ones, or at a wait, or when the helper thread looks.
    void allowBatching() {
      batched_ = engine_.dispatcher_.pending() && engine_.burst_.holdsBack(Clock::now());
    }
    /// Comes before the start of a call on GPU memory. If nobody is going to wait for it at once,
    /// the helper thread takes over now, since a GPU may stand idle meanwhile.
    void expectGpuCall(bool awaited) {
      engine_.gpuServer_.ensureStarted();
      urgent_ = !awaited;
    }
    /// Spares this thread the work of the calls in flight, which the helper thread does instead.
    void leaveWork() { batched_ = true; }

    /// Lets other threads in until the condition holds. Returns false if the deadline came first.
    /// Throws if the engine has broken down.
    bool wait(Condition condition, Deadline deadline = kNever);
    /// The same for a condition that no event announces. Trouble ends the wait.
    void poll(Condition condition, Deadline deadline = kNever) noexcept;
    /// Takes in all that has arrived. Throws if the engine has broken down.
    void drain();

   private:
    Engine& engine_;
    bool batched_ = false;
    bool urgent_ = false;
  };

  /// Does work under a guard. The engine breaks down if memory runs out halfway.
  template <typename Work>
  auto locked(Work work) {
    const Guard guard(*this);
    return dispatcher_.net().oom.critical(work);
  }

  /// Whether any of its NICs reads and writes this memory.
  bool reaches(gloo::transport::GpuMemory& memory);

  /// For the end of the process: waits until what calls have sent has reached its hosts.
  void deliverBeforeExit() noexcept;

  /// To be used only under a guard.
  CallbackThread& callbacks() { return callbacks_; }

 private:
  enum class Driver : uint8_t { None, Helper, Caller };
  struct Follower {
    explicit Follower(Condition condition) : condition(condition) {}
    Condition condition;
    std::condition_variable_any wakeUp;
    Hook<Follower> hook{this};
  };

  explicit Engine(Transports transports);
  ~Engine() = default;
  static void destroy(Engine* engine);

  void follow(Condition condition, Deadline deadline);
  void drive(Driver self, Condition condition, Deadline deadline);
  bool sweep(Driver self, Deadline sleepUntil, Clock::duration nap);
  void serveGpus();
  void delegateGpus();
  void wakeDriver();
  void wakeFollowers();
  void help();

  /// Does work on the dispatcher. An exception, in practice a lack of memory, breaks the engine
  /// down.
  template <typename Work>
  void guarded(Work work) {
    if (breakdown_) {
      return failEverything();
    }
    try {
      work();
    } catch (const std::exception& error) {
      breakDown(error.what());
    }
  }
  void breakDown(const char* cause) noexcept;
  void failEverything() noexcept;

  const uint32_t generation_;
  EngineLock lock_;
  Dispatcher dispatcher_;
  Driver driver_ = Driver::None;
  Burst burst_;
  Sleeper caller_;
  const Sleeper* asleep_ = nullptr;
  List<Follower> followers_;
  std::exception_ptr breakdown_;
  bool inlineAllowed_ = !dispatcher_.tracing();
  CallbackThread callbacks_{"regloo-callback"};
  CallbackThread gpuServer_{"regloo-gpu"};  // Calls the driver for the helper thread.
  HelperThread helper_;
  std::optional<ExitHook> exitHook_;
};

}  // namespace regloo
