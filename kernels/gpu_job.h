#pragma once

#include <cstddef>

#include "gloo/data_type.h"

namespace regloo {

/// The argument of the one GPU kernel, which gives the same bits as the host's kernels.
struct GpuJob {
  static constexpr const char* kKernelName = "regloo_combine";
  static constexpr unsigned kThreadsInBlock = 256;
  static constexpr size_t kBytesForThread = 32;
  /// Every launch copies them all. No automatic choice needs more than 16.
  static constexpr size_t kMostSources = 64;

  char* destination;  ///< May be one of the sources.
  size_t bytes;
  gloo::DataType type;
  gloo::Op op;
  int divisor;  ///< If it is not 0, the one source is divided by it instead.
  int sourceCount;
  const char* sources[kMostSources];  ///< Combined left to right. Each is aligned for the type.
};

}  // namespace regloo
