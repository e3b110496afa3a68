#pragma once

#include <cstddef>
#include <string>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN
namespace transport {

/// Names another rank's memory for one-sided access, on transports that have it.
class GLOO_API RemoteKey {
 public:
  RemoteKey(int rank, size_t size) : rank(rank), size(size) {}
  virtual ~RemoteKey();

  virtual std::string serialize() const = 0;

  const int rank;
  const size_t size;
};

}  // namespace transport
GLOO_NAMESPACE_END
