#pragma once

#include <functional>

// A thread for the driver calls that may wait for the whole GPU, such as mapping and freeing
// memory. An engine must never make them, as a stream may be waiting for the engine.
namespace regloo::cuda::housekeeper {

/// Must precede `post`. Throws an IoException if there can be no further thread.
void start();
/// Tasks run in order. They are dropped once the process is exiting, and in a forked child.
void post(std::function<void()> task);

}  // namespace regloo::cuda::housekeeper
