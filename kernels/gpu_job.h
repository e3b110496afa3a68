#pragma once

#include <cstddef>

#include "kernels/fold.h"

namespace regloo {

/// The argument of the GPU's two kernels, which give the same bits as the host's.
struct GpuJob {
  static constexpr const char* kPairwiseKernel = "regloo_combine";
  /// Apart, since it needs more registers, and so fewer of its threads can run at once.
  static constexpr const char* kFoldKernel = "regloo_fold";
  static constexpr unsigned kThreadsInBlock = 256;
  static constexpr size_t kBytesForThread = 32;
  /// Every launch copies them all. No automatic choice needs more than 16.
  static constexpr size_t kMostSources = 64;

  Arithmetic arithmetic;
  FoldResult result;
  size_t count;
  size_t bytes;  ///< Of so many elements that are not wide.
  int sourceCount;
  FoldSource sources[kMostSources];  ///< Combined left to right. Each is aligned for its elements.
};

}  // namespace regloo
