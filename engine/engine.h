#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "common/doorbell.h"
#include "engine/callback_thread.h"
#include "engine/engine_lock.h"
#include "engine/exit_hook.h"
#include "engine/patience.h"
#include "engine/switchboard.h"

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

/// Decides which thread drives a Switchboard. A thread that waits does the work, for everyone;
/// further waiters follow, asleep. A helper thread drives only when nobody waits. It never runs
/// the users' callbacks, so it is always free to answer peers.
class Engine {
 public:
  static std::shared_ptr<Engine> create(Transports transports);

  /// Whether this process is a fork of the one that made the engine, and must not touch it.
  bool inherited() const { return generation_ != forkGeneration(); }

  /// A thread's exclusive use of the engine. What it starts is under way by the time it ends.
  class Turn {
   public:
    explicit Turn(Engine& engine);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    Switchboard& board() const { return engine_.board_; }
    /// Nothing if another thread is driving, the engine is due to be looked after, or calls must
    /// take the general path.
    std::optional<Patience> patience() const {
      if (engine_.driver_ != Driver::None || engine_.sweepDue_.load(std::memory_order_relaxed) ||
          !engine_.expressAllowed_) {
        return std::nullopt;
      }
      return Patience(engine_.lock_, engine_.board_.crowded());
    }
    /// Lets other threads in until the condition holds. Returns false if the deadline came first.
    /// Throws if the engine has broken down.
    bool wait(Condition condition, Deadline deadline = kNever);
    /// The same for a condition that no event announces. Trouble ends the wait.
    void poll(Condition condition, Deadline deadline = kNever) noexcept;
    /// Takes in all that has arrived. Throws if the engine has broken down.
    void drain();

   private:
    Engine& engine_;
  };

  /// For the end of the process: waits until what calls have sent has reached its hosts.
  void deliverBeforeExit() noexcept;

  /// To be used only during a turn.
  CallbackThread& callbacks() { return callbacks_; }

 private:
  enum class Driver : uint8_t { None, Helper, Caller };
  struct Sleeper {
    Doorbell doorbell;
    std::vector<pollfd> descriptors;
  };
  struct Follower {
    explicit Follower(Condition condition) : condition(condition) {}
    Condition condition;
    std::condition_variable_any wakeUp;
    Hook<Follower> hook{this};
  };

  explicit Engine(Transports transports);
  ~Engine() = default;
  static void destroy(Engine* engine);

  // engine.cc
  void follow(Condition condition, Deadline deadline);
  void drive(Driver self, Condition condition, Deadline deadline);
  bool sweep(Driver self, Deadline sleepUntil, Clock::duration nap);
  void wakeDriver();
  void wakeFollowers();

  // helper.cc
  void help();
  void standBy();
  void leaveToHelper();

  // breakdown.cc
  /// Does work on the board, unless the engine has broken down or does so now.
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
  Switchboard board_;
  Driver driver_ = Driver::None;
  Sleeper caller_;
  Sleeper helper_;
  const Sleeper* asleep_ = nullptr;
  List<Follower> followers_;
  std::exception_ptr breakdown_;
  bool expressAllowed_ = !board_.agenda().trace;
  CallbackThread callbacks_;

  // The helper reads these without the lock, so as not to disturb a busy caller.
  std::atomic<bool> sweepDue_ = false;
  std::atomic<bool> helpWanted_ = false;  // Work is pending and nobody drives.
  std::atomic<bool> attentive_ = false;   // It will look again soon without being rung.
  std::atomic<bool> recentlyWanted_ = false;
  std::atomic<bool> stopping_ = false;

  std::thread helperThread_;
  std::optional<ExitHook> exitHook_;
};

}  // namespace regloo
