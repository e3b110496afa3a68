#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "common/ticks.h"

namespace regloo {

/// The driver is asked about 2 MiB of addresses at a time, which is the least that it ever takes
/// for a GPU. These are the pages that it has said are the host's. They count only until the next
/// tick, as a page may be unmapped and then become a GPU's.
inline std::array<std::atomic<uint64_t>, 1024> knownHostPages;

struct HostPage {
  explicit HostPage(const void* pointer) : number(reinterpret_cast<uintptr_t>(pointer) >> 21) {}

  std::atomic<uint64_t>& place() const { return knownHostPages[number % knownHostPages.size()]; }
  uint64_t entry() const {
    return number | uint64_t{coarseTicks.load(std::memory_order_relaxed)} << 40;
  }

  uint64_t number;
};

inline bool isKnownHostPointer(const void* pointer) {
  const HostPage page(pointer);
  return pointer == nullptr || page.place().load(std::memory_order_relaxed) == page.entry();
}

/// Throws EnforceNotMet if only a GPU can touch it. The buffer has at least `bytes`.
void examinePointer(const void* pointer, size_t bytes, const char* call, int rank);

inline void requireHostPointer(const void* pointer, size_t bytes, const char* call, int rank) {
  if (!isKnownHostPointer(pointer)) {
    examinePointer(pointer, bytes, call, rank);
  }
}

}  // namespace regloo
