#pragma once

#include <algorithm>
#include <vector>

#include "gloo/transport/link.h"

namespace regloo {

/// Takes the first `size` bytes off a head and its body.
inline void dropFirst(gloo::transport::ByteSpan& head, gloo::transport::ByteSpan& body,
                      size_t size) {
  const size_t ofHead = std::min(size, head.size);
  head = {head.data + ofHead, head.size - ofHead};
  body = {body.data + (size - ofHead), body.size - (size - ofHead)};
}

/// Cuts them down to at most `size` bytes.
inline void keepFirst(gloo::transport::ByteSpan& head, gloo::transport::ByteSpan& body,
                      size_t size) {
  head.size = std::min(head.size, size);
  body.size = std::min(body.size, size - head.size);
}

/// Copies of bytes that a link is yet to take.
class ByteQueue {
 public:
  using ByteSpan = gloo::transport::ByteSpan;

  bool empty() const { return bytes_.empty(); }
  size_t size() const { return bytes_.size() - begin_; }
  ByteSpan bytes() const { return {bytes_.data() + begin_, size()}; }

  void append(ByteSpan head, ByteSpan body = {}) {
    bytes_.insert(bytes_.end(), head.data, head.data + head.size);
    bytes_.insert(bytes_.end(), body.data, body.data + body.size);
  }

  void prepend(ByteSpan head) {
    bytes_.insert(bytes_.begin() + offset(), head.data, head.data + head.size);
  }

  void drop(size_t count) {
    begin_ += count;
    if (begin_ >= size()) {
      bytes_.erase(bytes_.begin(), bytes_.begin() + offset());
      begin_ = 0;
    }
  }

  /// Offers the bytes to `write`, which returns how many it took. Returns whether none is left.
  template <typename Write>
  bool writeTo(Write write) {
    while (!empty()) {
      const size_t taken = write(bytes());
      if (taken == 0) {
        return false;
      }
      drop(taken);
    }
    return true;
  }

 private:
  ptrdiff_t offset() const { return static_cast<ptrdiff_t>(begin_); }

  std::vector<char> bytes_;
  size_t begin_ = 0;
};

}  // namespace regloo
