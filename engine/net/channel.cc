#include "engine/net/channel.h"

namespace regloo {

Channel::Channel(int rank, Task& owner, CallBuffers& buffers, NetState& net)
    : rank(rank),
      outbox(owner, &buffers),
      owner_(owner),
      buffers_(buffers),
      inbox_(std::make_unique<Inbox>(net)) {}

void Channel::open(Member& member, const Key& key, uint64_t fingerprint) {
  outbox.open(member, key, fingerprint);
  inbox_->expect(member);
  inbox_->setOwner(owner_, &buffers_);
  receives = sends = {};
  open_ = true;
}

void Channel::close() {
  outbox.close();
  inbox_->close();
  straddler_.clear();
  open_ = false;
}

void Channel::adopt(std::unique_ptr<Inbox>& stream) {
  inbox_->close();
  std::swap(inbox_, stream);
  inbox_->setOwner(owner_, &buffers_);
}

std::optional<ByteSpan> Channel::peek(size_t left, size_t elementSize) {
  while (straddler_.size() < elementSize) {
    if (!inbox_->checkedFront(left - straddler_.size())) {
      return std::nullopt;
    }
    const ByteSpan arrived = inbox_->peek();
    if (left == 0 || (straddler_.empty() && arrived.size >= elementSize)) {
      return arrived;
    }
    if (arrived.size == 0) {
      return std::nullopt;
    }
    const size_t part = std::min(arrived.size, elementSize - straddler_.size());
    straddler_.insert(straddler_.end(), arrived.data, arrived.data + part);
    inbox_->consume(part);
  }
  return ByteSpan{straddler_.data(), elementSize};
}

void Channel::consume(size_t size) {
  if (straddler_.empty()) {
    inbox_->consume(size);
  } else {
    straddler_.clear();
  }
}

std::optional<size_t> Channel::read(char* destination, size_t left, size_t most, size_t room) {
  const auto size = inbox_->checkedFront(left);
  return size ? inbox_->read(destination, std::min(*size, most), room) : std::nullopt;
}

}  // namespace regloo
