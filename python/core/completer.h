#pragma once

#include <chrono>
#include <functional>

/// The threads that advance operations which nobody waits for, complete futures and run the user's
/// callbacks. The library's one callback thread cannot: a callback may wait for another future, as
/// PowerSGD's hook does.
namespace regloo::python::completer {

/// Tasks run one by one and in order, except that one which blocks is overtaken.
void post(std::function<void()> task);

/// Whether a task is waiting for its turn.
bool hasBacklog();

/// Posts the task at that time.
void postAt(std::chrono::steady_clock::time_point time, std::function<void()> task);

/// Starts no more tasks, and gives those that are running a moment to end. A thread that asks for
/// the GIL once the interpreter is shutting down would end the process.
void stop();

}  // namespace regloo::python::completer
