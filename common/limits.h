#pragma once

#include <cstddef>

// Far above real jobs. They turn a mistaken number into an error before it exhausts memory.
namespace regloo {

/// Of one context.
constexpr int kMostRanks = 1 << 20;
/// Calls, sends and receives that one rank has started in a context, and that have not finished.
constexpr size_t kMostInFlight = size_t{1} << 20;

/// Less GPU memory is staged in the time that a process waits for its turn on a shared GPU.
constexpr size_t kLeastLentBytes = size_t{256} << 10;

}  // namespace regloo
