#pragma once

#include "gloo/common/error.h"

namespace regloo::cuda {

/// The driver has refused something. The text does not name the rank.
struct Error : gloo::IoException {
  using gloo::IoException::IoException;
};

[[noreturn]] inline void throwAbsent() {
  throw gloo::InvalidOperationException(
      "This build of regloo has no CUDA support. Build it with nvcc on the PATH, or pass no stream"
      " for host memory.");
}

}  // namespace regloo::cuda
