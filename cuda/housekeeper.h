#pragma once

#include <functional>

// A thread for the driver calls that may wait for the whole GPU, such as mapping and freeing
// memory. An engine must never make them, as a stream may be waiting for the engine.
namespace regloo::cuda::housekeeper {

/// Must precede `post`. Throws an IoException if there can be no further thread.
void start();
/// Tasks run in order. They are dropped once the process is exiting, and in a forked child.
void post(std::function<void()> task);

/// For a task that frees something, which stays as it is if memory is too short to post that.
template <typename Free>
void postOrDrop(Free free) noexcept try {
  post(free);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace regloo::cuda::housekeeper
