#include "engine/exec/gpu/receiver.h"

#include "cuda/ipc.h"

namespace regloo::gpu {

bool Receiver::advance(Inbox& inbox, size_t done) {
  if (finished_) {
    return false;
  }
  if (!isLoan()) {
    return stage(inbox, done);
  }
  if (done < bytes_) {
    return false;
  }
  // Only the address is kept: the lender may soon free the memory, and lend what takes its place.
  loan_ = {std::shared_ptr<const char>(), loan_.get()};
  finished_ = inbox.returnLoan();
  return finished_;
}

bool Receiver::stage(Inbox& inbox, size_t done) {
  const std::optional<size_t> front = inbox.checkedFront(bytes_ - arrived_);
  if (!front) {
    return false;
  }
  if (const std::string* const ticket = inbox.loan(); ticket != nullptr && arrived_ == 0) {
    loan_ = cuda::Mappings::open(inbox.source().gpuMappings, gpu_, *ticket, bytes_);
    if (isLoan()) {
      return true;
    }
  }
  if (!ring_ && !direct_) {
    direct_ = DirectReceiver::open(gpu_, inbox);
  }
  if (!ring_ && direct_ && direct_->takes(inbox, *front, bytes_)) {
    const bool moved = direct_->advance(inbox, bytes_, done);
    arrived_ = written();
    finished_ = arrived_ == bytes_;
    return moved;
  }
  if (!ring_) {
    ring_.emplace(gpu_, bytes_);
  }
  const size_t room =
      std::min(std::max(done, written()) + ring_->size(), ring_->endOfLap(arrived_)) - arrived_;
  if (room == 0) {
    return false;
  }
  // No room is given for a direct write, which could land after the ring has gone back to its pool.
  const std::optional<size_t> read = inbox.read(ring_->at(arrived_), std::min(*front, room), 0);
  arrived_ += read.value_or(0);
  finished_ = read && arrived_ == bytes_;
  return read.has_value();
}

ByteSpan Receiver::readable(size_t position) const {
  if (isLoan()) {
    return {loan_.get() + position, bytes_ - position};
  }
  if (position < written()) {
    return direct_->readable(position);
  }
  if (!ring_) {
    return {};
  }
  const size_t whole = finished_ ? arrived_ : arrived_ - arrived_ % ring_->pieceBytes();
  return {ring_->at(position), std::min(whole, ring_->endOfLap(position)) - position};
}

}  // namespace regloo::gpu
