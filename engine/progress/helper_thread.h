#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "os/doorbell.h"

namespace regloo {

/// What a thread sleeps on.
struct Sleeper {
  Doorbell doorbell;
  std::vector<pollfd> descriptors;
};

/// The thread that drives an engine when no caller does. It stands by without the engine's lock,
/// so as not to disturb a busy caller.
class HelperThread {
 public:
  /// The thread calls `help` whenever it has been asked, or a sweep is overdue.
  void start(std::function<void()> help);
  void askToStop();
  void join() { thread_.join(); }
  bool stopping() const { return stopping_; }

  /// Says that work is pending and nobody drives. Unless it is `urgent`, its caller may well come
  /// back.
  void ask(bool urgent);
  void withdrawRequest() { wanted_.store(false, std::memory_order_relaxed); }
  /// Set at regular ticks, for whoever drives.
  bool sweepDue() const { return sweepDue_.load(std::memory_order_relaxed); }
  void noteSweep() { sweepDue_.store(false, std::memory_order_relaxed); }

  Sleeper sleeper;

 private:
  void standBy();

  std::atomic<bool> sweepDue_ = false;
  std::atomic<bool> wanted_ = false;
  std::atomic<bool> attentive_ = false;  // It will look again soon without being rung.
  std::atomic<bool> recentlyWanted_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace regloo
