#pragma once

#include <functional>
#include <list>
#include <memory>
#include <thread>

namespace regloo {

/// Runs code that may block for an engine, in order. It is not the helper thread, so that a
/// callback that blocks never makes its rank look dead. Its owner serialises the calls to it.
class CallbackThread {
 public:
  using Tasks = std::list<std::function<void()>>;

  explicit CallbackThread(const char* name) : name_(name) {}
  CallbackThread(const CallbackThread&) = delete;
  CallbackThread& operator=(const CallbackThread&) = delete;
  /// Waits for the tasks that were posted, unless one of them is the caller.
  ~CallbackThread();

  /// Must precede `post`. Throws an IoException if there can be no further thread.
  void ensureStarted();
  /// Takes all of `tasks`. It allocates nothing, so no callback is lost.
  void post(Tasks& tasks) noexcept;

 private:
  class Queue;

  const char* name_;
  std::shared_ptr<Queue> queue_;  // The thread may outlive this object.
  std::thread thread_;
};

}  // namespace regloo
