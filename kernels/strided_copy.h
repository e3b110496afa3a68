#pragma once

#include <cstddef>
#include <cstdint>

namespace regloo {

/// A copy between an array of any strides and one run of memory, in row-major order.
struct StridedCopy {
  static constexpr const char* kKernel = "regloo_strided_copy";
  static constexpr int kMostDimensions = 64;

  /// Where the element of that number lies in the array.
  constexpr ptrdiff_t offsetOf(size_t element) const {
    ptrdiff_t offset = 0;
    for (int dimension = dimensions - 1; dimension >= 0; dimension--) {
      offset += static_cast<ptrdiff_t>(element % counts[dimension]) * strides[dimension];
      element /= counts[dimension];
    }
    return offset;
  }

  char* array = nullptr;
  char* run = nullptr;
  bool gathers = false;  ///< From the array to the run.
  size_t elementSize = 0;
  size_t elements = 0;
  int dimensions = 0;
  size_t counts[kMostDimensions] = {};
  ptrdiff_t strides[kMostDimensions] = {};  ///< In bytes.
};

}  // namespace regloo
