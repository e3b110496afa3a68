#include "engine/net/inbox.h"

#include <utility>

#include "gloo/common/error.h"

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
  entry.unlink();
  peer().forget(*this);
  region_.reset();
  offer_.reset();
  loan_ = Loan::None;
  placed_ = target_ = {};
  for (; !buffered_.empty(); buffered_.pop_front()) {
    if (const Buffered& buffered = buffered_.front(); !buffered.granted) {
      repay(buffered.bytes.size() - buffered.consumed, buffered.endsFrame, false);
    }
  }
  net_.windows.giveBack(window_);
  asked_ = false;
  window_ = unspent_ = regranted_ = 0;
}

void Inbox::setOwner(Task& owner) {
  owner_ = &owner;
  openWindow();
}

std::optional<Inbox::Front> Inbox::front() {
  if (!placed_.empty()) {
    return Front{placed_.size(), placedEndsMessage_};
  }
  if (!buffered_.empty()) {
    const Buffered& buffered = buffered_.front();
    return Front{buffered.bytes.size() - buffered.consumed, buffered.endsMessage};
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
  if (!buffered_.empty()) {
    const Buffered& buffered = buffered_.front();
    return {buffered.bytes.data() + buffered.consumed, buffered.bytes.size() - buffered.consumed};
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
    net_.moved = true;
    return;
  }
  if (buffered_.empty()) {
    peer().release(size);
    consumedFromLink(size);
    return;
  }
  Buffered& buffered = buffered_.front();
  buffered.consumed += size;
  const bool finished = buffered.consumed == buffered.bytes.size();
  repay(size, finished && buffered.endsFrame, buffered.granted);
  if (finished) {
    buffered_.pop_front();
  }
  net_.moved = true;
}

std::optional<size_t> Inbox::read(char* destination, size_t size, size_t room) {
  if (!placed_.empty()) {
    size = placed_.size();
    consume(size);
    return size;
  }
  if (!buffered_.empty()) {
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

void Inbox::onDirect(const FrameHeader& header, const std::string& payload) {
  if (header.kind == FrameKind::Offer) {
    if (offer_ || header.word == 0) {
      throw gloo::IoException("it made an offer out of turn");
    }
    offer_ = {header.word, header.has(kLast)};
    ticket_ = payload;
  } else if (loan_ == Loan::Returned) {
    loan_ = Loan::Confirmed;
    offer_.reset();
  } else if (target_.empty() || (header.word != 0 && header.word != target_.size())) {
    throw gloo::IoException("it placed what it had no room for");
  } else {
    placed_ = std::exchange(target_, {}).first(header.word);
    placedEndsMessage_ = offer_->endsMessage && header.word == offer_->size;
    offer_.reset();
    region_.reset();
  }
  wakeIfStarved();
}

void Inbox::answerOffer(char* destination, size_t room) {
  if (room >= std::min(offer_->size, kLeastDirectBytes)) {
    region_ =
        peer().lost() ? nullptr : peer().link().admit(destination, std::min(room, offer_->size));
  }
  if (region_) {
    target_ = {destination, region_->size()};
  } else {
    offer_.reset();
  }
  peer().sendControl(source_->frame(FrameKind::Target, first_.key(), target_.size()),
                     region_ ? region_->key() : "");
  starve();
}

const std::string* Inbox::loan() const {
  const bool next = placed_.empty() && buffered_.empty() && offerIsNext();
  return next && !ticket_.empty() ? &ticket_ : nullptr;
}

bool Inbox::returnLoan() {
  if (loan_ == Loan::Confirmed) {
    loan_ = Loan::None;
    return true;
  }
  if (std::exchange(loan_, Loan::Returned) == Loan::None) {
    peer().sendControl(source_->frame(FrameKind::Return, first_.key()));
  }
  starve();
  return false;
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

void Inbox::buffer(ByteSpan bytes) {
  const FrameHeader& header = peer().header();
  const bool endsFrame = bytes.size == peer().payloadLeft();
  buffered_.push_back({{bytes.data, bytes.data + bytes.size},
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
    window_ = net_.windows.take();
    grant(window_);
  }
}

void Inbox::grant(size_t size) {
  unspent_ += size;
  peer().sendControl(source_->frame(FrameKind::Grant, first_.key(), size));
}

}  // namespace regloo
