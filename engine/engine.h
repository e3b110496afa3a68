#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "common/doorbell.h"
#include "engine/engine_lock.h"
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
/// further waiters follow, asleep. A helper thread drives only when nobody waits, and runs the
/// users' callbacks.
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
    /// Nothing if another thread is driving, or the engine is due to be looked after.
    std::optional<Patience> patience() const {
      if (engine_.driver_ != Driver::None || engine_.sweepDue_.load(std::memory_order_relaxed)) {
        return std::nullopt;
      }
      return Patience(engine_.lock_, engine_.board_.crowded());
    }
    /// Lets other threads in until the condition holds. Returns false if the deadline came first.
    bool wait(Condition condition, Deadline deadline = kNever);

   private:
    Engine& engine_;
  };

  /// Has the helper thread run a callback with no lock held. The caller holds the lock.
  void defer(std::function<void()> callback);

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
  bool sweep(Driver self, Deadline sleepUntil);
  void wakeDriver();
  void wakeFollowers();

  // helper.cc
  void help();
  void standBy();
  void runCallbacks();
  void leaveToHelper();

  const uint32_t generation_;
  EngineLock lock_;
  Switchboard board_;
  Driver driver_ = Driver::None;
  Sleeper caller_;
  Sleeper helper_;
  const Sleeper* asleep_ = nullptr;
  List<Follower> followers_;
  std::vector<std::function<void()>> callbacks_;

  // The helper reads these without the lock, so as not to disturb a busy caller.
  std::atomic<bool> sweepDue_ = false;
  std::atomic<bool> helpWanted_ = false;  // Work is pending and nobody drives.
  std::atomic<bool> summoned_ = false;    // There are callbacks, or it is time to stop.
  std::atomic<bool> attentive_ = false;   // It will look again soon without being rung.
  std::atomic<bool> recentlyWanted_ = false;

  bool stopping_ = false;
  bool helperOwnsEngine_ = false;
  std::thread helperThread_;
};

}  // namespace regloo
