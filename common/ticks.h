#pragma once

#include <atomic>
#include <cstdint>

namespace regloo {

/// Engines advance it every 25 ms or so. It is for caches whose lookups cannot afford a clock.
inline std::atomic<uint32_t> coarseTicks;

}  // namespace regloo
