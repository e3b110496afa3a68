#include "engine/net/inbox.h"

#include <utility>

#include "common/bytes.h"
#include "engine/pack/payload.h"
#include "gloo/common/error.h"

namespace regloo {

constexpr const char* kMalformed = "it sent a packed frame that is malformed";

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
  peer().reader().forget(*this);
  fetcher_.reset();
  moveHook_.unlink();
  region_.reset();
  offer_.reset();
  if (const auto borrowed = std::move(borrowed_)) {
    borrowed->taken.splice(borrowed->taken.end(), borrowed->arrived);
    for (const Reference& piece : borrowed->taken) {
      net_.oom.cleanUp([&] { peer().releaseReference(piece, false); });
    }
  }
  placed_ = target_ = {};
  for (std::optional<Reference>* const held : {&referred_, &shared_}) {
    if (const auto reference = std::exchange(*held, std::nullopt)) {
      net_.oom.cleanUp([&] { peer().releaseReference(*reference, false); });
    }
  }
  for (; !buffered_.empty(); buffered_.pop_front()) {
    if (const Buffered& buffered = buffered_.front(); !buffered.granted && !buffered.repaid) {
      repay(buffered.bytes.size() - buffered.consumed, buffered.endsFrame, false);
    }
  }
  net_.windows.giveBack(window_);
  asked_ = released_ = false;
  window_ = unspent_ = regranted_ = 0;
}

void Inbox::setOwner(Task& owner, CallBuffers* buffers) {
  buffers_ = buffers;
  owner_ = &owner;
  openWindow();
}

std::optional<Inbox::Front> Inbox::front() {
  if (pieceIsNext()) {
    return Front{fetcher_->size(), fetcher_->endsMessage()};
  }
  if (!placed_.empty()) {
    return Front{placed_.size(), placedEndsMessage_};
  }
  if (!buffered_.empty()) {
    const Buffered& buffered = buffered_.front();
    return Front{buffered.size() - buffered.consumed, buffered.endsMessage};
  }
  if (referred_) {
    return Front{referred_->size, referredEndsMessage_};
  }
  if (peer().reader().isOpenFor(*this)) {
    return Front{peer().reader().payloadLeft(), peer().reader().header().has(kLast)};
  }
  if (offer_ && target_.empty()) {
    return offer_;
  }
  net_.moved |= std::exchange(partArrived_, false);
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

void Inbox::awaitPiece() {
  starve();
  if (hasPieces()) {
    peer().awaitMove(moveHook_);
  }
}

void Inbox::letGo() {
  region_.reset();
  if (fetcher_) {
    fetcher_->letGo();
  }
}

ByteSpan Inbox::peek() {
  if (pieceIsNext()) {
    const ByteSpan arrived = fetcher_->peek();
    if (arrived.size == 0) {
      awaitPiece();
    }
    return arrived;
  }
  if (!placed_.empty()) {
    return {placed_.data(), placed_.size()};
  }
  if (!buffered_.empty()) {
    Buffered& buffered = buffered_.front();
    if (buffered.packing) {
      std::vector<char> plain(buffered.plainSize);
      unpackFront(plain.data());
      buffered.bytes = std::move(plain);
      buffered.packing = {};
    }
    return {buffered.bytes.data() + buffered.consumed, buffered.size() - buffered.consumed};
  }
  if (referred_) {
    return {heap() + referred_->source, std::min<size_t>(referred_->size, sliceBytes())};
  }
  if (offerIsNext()) {
    answerOffer(nullptr, 0);
    return {};
  }
  const ByteSpan arrived = peer().reader().peek();
  if (arrived.size == 0 && peer().reader().payloadLeft() > 0) {
    starve();
  }
  return arrived;
}

void Inbox::consume(size_t size) {
  if (pieceIsNext()) {
    return fetcher_->consume(size);
  }
  if (!placed_.empty()) {
    placed_ = placed_.subspan(size);
    net_.moved = true;
    return;
  }
  if (isReferred()) {
    return consumeReferred(size);
  }
  if (buffered_.empty()) {
    peer().reader().release(size);
    consumedFromLink(size);
    return;
  }
  Buffered& buffered = buffered_.front();
  buffered.consumed += size;
  const bool finished = buffered.consumed == buffered.size();
  if (!buffered.repaid) {
    repay(size, finished && buffered.endsFrame, buffered.granted);
  }
  if (finished) {
    buffered_.pop_front();
  }
  net_.moved = true;
}

std::optional<size_t> Inbox::read(char* destination, size_t size, size_t room) {
  if (pieceIsNext()) {
    const std::optional<size_t> read = fetcher_->read(destination, size, room, buffers_);
    if (!read) {
      awaitPiece();
    }
    return read;
  }
  if (!placed_.empty()) {
    size = placed_.size();
    consume(size);
    return size;
  }
  if (!buffered_.empty() && buffered_.front().packing && size == buffered_.front().plainSize) {
    unpackFront(destination);
    consume(size);
    return size;
  }
  if (!buffered_.empty() || referred_) {
    const ByteSpan arrived = peek();
    size = std::min(size, arrived.size);
    std::copy_n(arrived.data, size, destination);
    consume(size);
    return size;
  }
  if (offerIsNext()) {
    answerOffer(destination, room);
    return std::nullopt;
  }
  const size_t received = peer().reader().receive(destination, size);
  if (received == 0 && peer().reader().payloadLeft() > 0) {
    starve();
    return std::nullopt;
  }
  consumedFromLink(received);
  return received;
}

void Inbox::onReference(const FrameHeader& header, const Reference& reference,
                        const std::string& key) {
  if (!key.empty() && !header.has(kEager)) {
    fetcher_ = fetcher_ ? std::move(fetcher_) : std::make_unique<Fetcher>(peer(), net_);
    fetcher_->add(reference, key, header.has(kLast));
    return wakeIfStarved();
  }
  if (header.has(kOnGpu) && borrowed_ && borrowed_->open && !header.has(kEager)) {
    borrowed_->arrived.push_back(reference);
    if (header.has(kLast)) {
      borrowed_->open = false;
      offer_.reset();
    }
    return wakeIfStarved();
  }
  if (referred_ || header.has(kOnGpu) || !key.empty() ||
      (header.has(kShares) && !header.has(kFirst))) {
    throw gloo::IoException("it sent a reference out of turn");
  }
  (header.has(kShares) ? shared_ : referred_) = reference;
  referredEndsMessage_ = header.has(kLast);
  wakeIfStarved();
}

bool Inbox::bufferReferred() {
  const char* const data = peer().heap().data;
  if (!referred_ || data == nullptr) {
    return false;
  }
  std::vector bytes(data + referred_->source, data + referred_->source + referred_->size);
  if (peer().heap().data == nullptr) {
    return false;
  }
  buffered_.push_back({std::move(bytes), 0, false, true, referredEndsMessage_});
  release(referred_);
  return true;
}

char* Inbox::heap() const {
  char* const data = peer().heap().data;
  if (data == nullptr) {
    throw RankGone(source_->rank);
  }
  return data;
}

void Inbox::consumeReferred(size_t size) {
  heap();
  referred_->source += size;
  referred_->size -= size;
  if (referred_->size == 0) {
    release(referred_);
  }
  net_.moved = true;
}

std::optional<const Reference*> Inbox::shared() {
  if (!opened_) {
    starve();
    return std::nullopt;
  }
  return shared_ ? &*shared_ : nullptr;
}

void Inbox::releaseShared() {
  release(shared_);
}

void Inbox::release(std::optional<Reference>& used) {
  peer().releaseReference(*std::exchange(used, std::nullopt), true);
  released_ = true;
}

void Inbox::onDirect(const FrameHeader& header, const std::string& payload) {
  if (header.kind == FrameKind::Offer) {
    if (offer_ || header.word == 0) {
      throw gloo::IoException("it made an offer out of turn");
    }
    offer_ = {header.word, header.has(kLast)};
    if (payload.size() == sizeof(LoanTicket)) {
      borrowed_ = borrowed_ ? std::move(borrowed_) : std::make_unique<Borrowed>();
      borrowed_->ticket = ByteReader(payload).value<LoanTicket>();
    } else if (borrowed_) {
      borrowed_->ticket.reset();
    }
  } else if (borrowed_ && std::exchange(borrowed_->open, false)) {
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
  if (room >= std::min(offer_->size, kLeastDirectBytes) && loan() == nullptr) {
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

const LoanTicket* Inbox::loan() const {
  const bool next = placed_.empty() && buffered_.empty() && offerIsNext();
  return next && borrowed_ && borrowed_->ticket ? &*borrowed_->ticket : nullptr;
}

void Inbox::acceptLoan() {
  borrowed_->open = true;
  peer().sendControl(source_->frame(FrameKind::Accept, first_.key()));
}

std::optional<Reference> Inbox::takePiece() {
  if (borrowed_->arrived.empty()) {
    if (borrowed_->open) {
      starve();
    }
    return std::nullopt;
  }
  borrowed_->taken.splice(borrowed_->taken.end(), borrowed_->arrived, borrowed_->arrived.begin());
  return borrowed_->taken.back();
}

void Inbox::releasePiece(uint64_t lease) {
  const auto piece = std::ranges::find(borrowed_->taken, lease, &Reference::lease);
  peer().releaseReference(*piece, true);
  borrowed_->taken.erase(piece);
  released_ = true;
}

void Inbox::consumedFromLink(size_t size) {
  repay(size, peer().reader().payloadLeft() == 0, peer().reader().header().has(kGranted));
}

void Inbox::admit(const FrameHeader& header) {
  if (fetcher_ && header.kind == FrameKind::Data) {
    fetcher_->noteDataFrame();
  }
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
  const FrameHeader& header = peer().reader().header();
  const bool endsFrame = bytes.size == peer().reader().payloadLeft();
  buffered_.push_back({{bytes.data, bytes.data + bytes.size},
                       0,
                       header.has(kGranted),
                       endsFrame,
                       endsFrame && header.has(kLast)});
}

void Inbox::bufferPacked(const FrameHeader& header, std::vector<char> payload) {
  const auto size = plainSizeOf(header.packing, {payload.data(), payload.size()});
  if (!size) {
    throw gloo::IoException(kMalformed);
  }
  buffered_.push_back({std::move(payload), 0, header.has(kGranted), true, header.has(kLast), false,
                       header.packing, static_cast<uint32_t>(*size)});
  wakeIfStarved();
}

void Inbox::notePartOfFrame() {
  partArrived_ = true;
  wakeIfStarved();
}

void Inbox::unpackFront(char* destination) {
  Buffered& frame = buffered_.front();
  if (!unpackPayload(frame.packing, {frame.bytes.data(), frame.bytes.size()}, destination)) {
    if (!peer().lost()) {
      peer().lose(kMalformed, Loss::Closed);
    }
    throw RankGone(source_->rank);
  }
  frame.repaid = true;
  repay(frame.bytes.size(), true, frame.granted);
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
  if (regranted_ >= window_ * Workers::width() / 2) {
    grant(std::exchange(regranted_, 0));
  }
}

void Inbox::openWindow() {
  if (asked_ && owned() && window_ == 0) {
    window_ = net_.windows.take();
    grant(window_ * Workers::width());  // Each thread needs as much in flight.
  }
}

void Inbox::grant(size_t size) {
  unspent_ += size;
  peer().sendControl(source_->frame(FrameKind::Grant, first_.key(), size));
}

}  // namespace regloo
