#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "gloo/transport/link.h"

namespace regloo::fuzz {

/// One direction of a link.
struct Wire {
  std::string bytes;  ///< All that was ever sent.
  size_t read = 0;
  bool ended = false;
};

class MemoryLink final : public gloo::transport::Link {
 public:
  using ByteSpan = gloo::transport::ByteSpan;

  MemoryLink(Wire& in, Wire& out, int descriptor = -1)
      : in_(in), out_(out), descriptor_(descriptor) {}

  size_t send(ByteSpan head, ByteSpan body, uint64_t /*bodyId*/) override {
    out_.bytes.append(head.data, head.size).append(body.data, body.size);
    return head.size + body.size;
  }

  // Each piece has an allocation of its own, so that a read beyond it, or after its time, shows.
  ByteSpan peek(size_t wanted) override {
    if (in_.ended && in_.read == in_.bytes.size()) {
      throw gloo::IoException("the input has ended");
    }
    const auto arrived = std::string_view(in_.bytes).substr(in_.read, std::max<size_t>(wanted, 1));
    piece_ = std::vector(arrived.begin(), arrived.end());
    return {piece_.data(), piece_.size()};
  }

  void release(size_t size) override {
    in_.read += size;
    piece_ = std::vector<char>();
  }

  pollfd arm(bool /*sending*/) override { return {descriptor_, POLLIN, 0}; }
  size_t pieceBytes() const override { return 128; }
  Heap peerHeap() override { return {heap_.data(), heap_.size()}; }

  std::unique_ptr<gloo::transport::Region> admit(char* data, size_t size) override {
    std::fill_n(data, size, 0);  // As the peer could.
    return std::make_unique<Admitted>(size);
  }

 private:
  struct Admitted final : gloo::transport::Region {
    explicit Admitted(size_t bytes) : bytes(bytes) {}
    size_t size() const override { return bytes; }
    std::string key() const override { return "key"; }
    size_t bytes;
  };

  Wire& in_;
  Wire& out_;
  int descriptor_;
  std::vector<char> piece_;
  std::vector<char> heap_ = std::vector<char>(2048);
};

}  // namespace regloo::fuzz
