#pragma once

#include <cstddef>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN
namespace transport {

/// Memory bound to one slot of a Pair. A send writes into the peer's receive buffer of the same
/// slot without asking, so callers do their own flow control.
class GLOO_API Buffer {
 public:
  explicit Buffer(int slot, void* ptr, size_t size) : slot_(slot), ptr_(ptr), size_(size) {}
  virtual ~Buffer();

  virtual void setDebug(bool debug) { debug_ = debug; }

  /// Writes `length` bytes from `offset` here to `roffset` there.
  virtual void send(size_t offset, size_t length, size_t roffset = 0) = 0;
  void send() { send(0, size_); }

  /// Each send completes once on each side, and each wait takes one completion.
  virtual void waitRecv() = 0;
  virtual void waitSend() = 0;

 protected:
  int slot_;
  void* ptr_;
  size_t size_;
  bool debug_ = false;
};

}  // namespace transport
GLOO_NAMESPACE_END
