#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace regloo {

/// Whether two runs of memory have a byte in common.
inline bool overlap(const void* one, size_t oneBytes, const void* other, size_t otherBytes) {
  const auto first = reinterpret_cast<uintptr_t>(one);
  const auto second = reinterpret_cast<uintptr_t>(other);
  return std::max(first, second) < std::min(first + oneBytes, second + otherBytes);
}

}  // namespace regloo
