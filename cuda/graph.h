#pragma once

#include <functional>

#include "cuda/pointers.h"

namespace regloo::cuda {

/// For a stream that is being captured: has each replay of its graph call `function` at this point.
/// The graph keeps it. It runs on the driver's thread, and must neither throw nor call the driver.
void callOnReplay(const CallerStream& stream, std::function<void()> function);

}  // namespace regloo::cuda
