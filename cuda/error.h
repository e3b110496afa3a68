#pragma once

#include "gloo/common/error.h"

namespace regloo::cuda {

/// The driver has refused something. The text does not name the rank.
struct Error : gloo::IoException {
  using gloo::IoException::IoException;
};

}  // namespace regloo::cuda
