#pragma once

#include <cstdint>

namespace regloo {

/// How often, on this thread, a store that lacks a timed `wait` has been given a timeout and has
/// ignored it. Unlike a look at the store's type, this sees through any wrappers.
uint64_t untimedWaits();

}  // namespace regloo
