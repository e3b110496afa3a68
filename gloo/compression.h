#pragma once

#include <cstdint>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

namespace regloo_api {

/// How a call's floating-point data travels. The last two are lossy: they are for sums and averages
/// of float32 and the half types, and all ranks must choose the same.
enum class Compression : uint8_t {
  Auto,      ///< Packed without loss, on links where that pays.
  None,      ///< As it is.
  BFloat16,  ///< Rounded to bfloat16 between hosts.
  Int8,      ///< Rounded to a byte between hosts, with a scale for each 16 elements.
};

/// The spelling used in errors and on the command line: "auto", "int8".
GLOO_API const char* toString(Compression compression);

}  // namespace regloo_api

namespace detail {

constexpr bool isLossy(Compression compression) {
  return compression >= Compression::BFloat16;
}

}  // namespace detail

GLOO_NAMESPACE_END
