#include "engine/inbox.h"

#include <utility>

#include "engine/operation.h"
#include "gloo/common/error.h"
#include "transport/shm/transport.h"

namespace regloo {

void Inbox::open(Member& source, const FrameHeader& first) {
  source_ = &source;
  first_ = first;
  opened_ = true;
}

void Inbox::close() {
  demand_.clear();
  owner_ = nullptr;
  if (!std::exchange(opened_, false)) {
    return;
  }
  peer().forget(*this);
  region_.reset();
  offer_.reset();
  loan_ = Loan::None;
  placed_ = target_ = {};
  for (; !parked_.empty(); parked_.pop_front()) {
    if (const Parked& parked = parked_.front(); !parked.granted) {
      repay(parked.bytes.size() - parked.consumed, parked.endsFrame, false);
    }
  }
  agenda_.windows.giveBack(window_);
  asked_ = false;
  window_ = unspent_ = regranted_ = 0;
}

void Inbox::setOwner(Operation& owner) {
  owner_ = &owner;
  openWindow();
}

std::optional<Inbox::Front> Inbox::front() {
  if (!placed_.empty()) {
    return Front{placed_.size(), placedEndsMessage_};
  }
  if (!parked_.empty()) {
    const Parked& parked = parked_.front();
    return Front{parked.bytes.size() - parked.consumed, parked.endsMessage};
  }
  if (peer().isOpenFor(*this)) {
    return Front{peer().payloadLeft(), peer().header().has(kLast)};
  }
  if (offer_ && target_.empty()) {
    return offer_;
  }
  starve();
  return std::nullopt;
}

std::optional<size_t> Inbox::checkedFront(size_t left) {
  const auto next = front();
  if (!next) {
    return std::nullopt;
  }
  if (next->endsMessage ? next->size != left : next->size >= left) {
    throw WrongLength(source_->rank, static_cast<ptrdiff_t>(next->size - left), next->endsMessage);
  }
  return next->size;
}

ByteSpan Inbox::peek() {
  if (!placed_.empty()) {
    return {placed_.data(), placed_.size()};
  }
  if (!parked_.empty()) {
    const Parked& parked = parked_.front();
    return {parked.bytes.data() + parked.consumed, parked.bytes.size() - parked.consumed};
  }
  if (offerIsNext()) {
    answerOffer(nullptr, 0);
    return {};
  }
  const ByteSpan arrived = peer().peek();
  if (arrived.size == 0 && peer().payloadLeft() > 0) {
    starve();
  }
  return arrived;
}

void Inbox::consume(size_t size) {
  if (!placed_.empty()) {
    placed_ = placed_.subspan(size);
    agenda_.moved = true;
    return;
  }
  if (parked_.empty()) {
    peer().release(size);
    consumedFromLink(size);
    return;
  }
  Parked& parked = parked_.front();
  parked.consumed += size;
  const bool finished = parked.consumed == parked.bytes.size();
  repay(size, finished && parked.endsFrame, parked.granted);
  if (finished) {
    parked_.pop_front();
  }
  agenda_.moved = true;
}

std::optional<size_t> Inbox::read(char* destination, size_t size, size_t room) {
  if (!placed_.empty()) {
    size = placed_.size();
    consume(size);
    return size;
  }
  if (!parked_.empty()) {
    std::copy_n(peek().data, size, destination);
    consume(size);
    return size;
  }
  if (offerIsNext()) {
    answerOffer(destination, room);
    return std::nullopt;
  }
  const size_t received = peer().receive(destination, size);
  if (received == 0 && peer().payloadLeft() > 0) {
    starve();
    return std::nullopt;
  }
  consumedFromLink(received);
  return received;
}

bool Inbox::sharesMemory() const {
  return peer().transport() == shm::kName;
}

void Inbox::consumedFromLink(size_t size) {
  repay(size, peer().payloadLeft() == 0, peer().header().has(kGranted));
}

void Inbox::admit(const FrameHeader& header) {
  if (header.has(kGranted)) {
    if (header.length + kFrameCost > unspent_) {
      throw gloo::IoException("it sent more than it was granted");
    }
    unspent_ -= header.length + kFrameCost;
  }
  if (header.has(kAsks)) {
    asked_ = true;
    openWindow();
  }
}

void Inbox::park(ByteSpan bytes) {
  const FrameHeader& header = peer().header();
  const bool endsFrame = bytes.size == peer().payloadLeft();
  parked_.push_back({{bytes.data, bytes.data + bytes.size},
                     0,
                     header.has(kGranted),
                     endsFrame,
                     endsFrame && header.has(kLast)});
}

void Inbox::starve() {
  source_->requirePresent();
  demand_.set(peer());
}

void Inbox::wakeIfStarved() {
  if (starved()) {
    demand_.clear();
    owner_->wake();
  }
}

void Inbox::repay(size_t size, bool endsFrame, bool granted) {
  const size_t cost = size + (endsFrame ? kFrameCost : 0);
  if (!granted) {
    peer().repay(cost);
    return;
  }
  regranted_ += cost;
  if (regranted_ >= window_ / 2) {
    grant(std::exchange(regranted_, 0));
  }
}

void Inbox::openWindow() {
  if (asked_ && owned() && window_ == 0) {
    window_ = agenda_.windows.take();
    grant(window_);
  }
}

void Inbox::grant(size_t size) {
  unspent_ += size;
  peer().sendControl(source_->frame(FrameKind::Grant, first_.key(), size));
}

}  // namespace regloo
