#pragma once

#include <mutex>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

/// The mutex that Gloo's CUDA classes and helpers hold while they allocate or free CUDA memory. A
/// program that must keep those apart from its own CUDA calls, such as NCCL's, shares it.
class GLOO_API CudaShared {
 public:
  /// It must outlive all such memory. Null brings back the library's own.
  static void setMutex(std::mutex* mutex);
  static std::mutex& getMutex();
};

GLOO_NAMESPACE_END
