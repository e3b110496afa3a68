#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gloo/common/error.h"
#include "gloo/short_names.h"

namespace regloo {

using gloo::ErrorCode;

/// Why something failed, as ranks tell each other and as errors report it.
struct Cause {
  Cause() = default;
  Cause(ErrorCode code, std::vector<int> ranks, std::string text);

  /// Takes any bytes, since a failure must not be lost to a malformed account of it.
  static Cause decode(std::string_view payload);
  std::string encode() const;

  bool empty() const { return text.empty(); }
  gloo::IoException error(const std::string& preamble) const {
    return {preamble + text, code, ranks};
  }

  ErrorCode code = ErrorCode::Other;
  std::vector<int> ranks;  ///< The culprits.
  std::string text;
};

}  // namespace regloo
