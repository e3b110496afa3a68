#pragma once

#include <exception>
#include <stdexcept>

#include "gloo/common/string.h"

namespace regloo::pytorch {

/// What is wrong with a call's arguments. Whoever knows the call and the rank adds those.
struct BadArgument : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

template <typename... Parts>
void require(bool condition, const Parts&... problem) {
  if (!condition) {
    throw BadArgument(gloo::MakeString(problem...));
  }
}

/// The exception being handled, as the type that Python should see: ValueError for a bad argument,
/// and torch.distributed.DistBackendError for a failure of the library.
std::exception_ptr translateError(const char* call, int rank);

}  // namespace regloo::pytorch
