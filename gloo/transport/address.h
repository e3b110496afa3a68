#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN
namespace transport {

/// What one end of a Pair needs in order to connect to the other.
class GLOO_API Address {
 public:
  static constexpr size_t kMaxByteSize = 192;

  virtual ~Address();

  virtual std::string str() const = 0;
  /// Always of the same length.
  virtual std::vector<char> bytes() const = 0;
};

}  // namespace transport
GLOO_NAMESPACE_END
