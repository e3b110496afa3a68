#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace regloo {

/// The driver is asked once for each 2 MiB of addresses, which is the least that it ever takes for
/// a GPU. These are the pages that it has said are the host's.
inline std::array<std::atomic<uintptr_t>, 1024> knownHostPages;
constexpr int kHostPageBits = 21;

inline bool isKnownHostPointer(const void* pointer) {
  const uintptr_t page = reinterpret_cast<uintptr_t>(pointer) >> kHostPageBits;
  return knownHostPages[page % knownHostPages.size()].load(std::memory_order_relaxed) == page;
}

/// Throws EnforceNotMet if only a GPU can touch it.
void examinePointer(const void* pointer, const char* call, int rank);

inline void requireHostPointer(const void* pointer, const char* call, int rank) {
  if (pointer != nullptr && !isKnownHostPointer(pointer)) {
    examinePointer(pointer, call, rank);
  }
}

}  // namespace regloo
