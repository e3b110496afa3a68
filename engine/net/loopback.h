#pragma once

#include <vector>

#include "gloo/transport/link.h"

namespace regloo {

/// The link from an engine to itself, for ranks that share one device.
class Loopback final : public gloo::transport::Link {
 public:
  size_t send(gloo::transport::ByteSpan head, gloo::transport::ByteSpan body,
              uint64_t /*bodyId*/) override {
    if (writing_.size() >= pieceBytes()) {
      return 0;
    }
    writing_.insert(writing_.end(), head.data, head.data + head.size);
    writing_.insert(writing_.end(), body.data, body.data + body.size);
    return head.size + body.size;
  }

  gloo::transport::ByteSpan peek(size_t /*wanted*/) override {
    if (released_ == reading_.size()) {
      reading_.swap(writing_);
      writing_.clear();
      released_ = 0;
    }
    return {reading_.data() + released_, reading_.size() - released_};
  }

  void release(size_t size) override { released_ += size; }

  pollfd arm(bool /*sending*/) override { return {-1, 0, 0}; }

 private:
  std::vector<char> writing_;
  std::vector<char> reading_;
  size_t released_ = 0;
};

}  // namespace regloo
