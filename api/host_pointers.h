#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "cuda/services.h"

namespace regloo {

/// Whether the host can touch what this points to. The driver is asked once for each 2 MiB of
/// addresses, which is the least that it ever takes for a GPU.
inline bool isHostPointer(const void* pointer) {
  static std::array<std::atomic<uintptr_t>, 1024> knownPages;
  const uintptr_t page = reinterpret_cast<uintptr_t>(pointer) >> 21;
  std::atomic<uintptr_t>& known = knownPages[page % knownPages.size()];
  if (page == 0 || known.load(std::memory_order_relaxed) == page) {
    return true;
  }
  if (isGpuPointer(pointer)) {
    return false;
  }
  known.store(page, std::memory_order_relaxed);
  return true;
}

[[noreturn]] void rejectGpuPointer(const void* pointer, const char* call, int rank);

inline void requireHostPointer(const void* pointer, const char* call, int rank) {
  if (!isHostPointer(pointer)) {
    rejectGpuPointer(pointer, call, rank);
  }
}

}  // namespace regloo
