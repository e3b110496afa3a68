#include "engine/net/outbox.h"

#include "common/aligned_buffer.h"
#include "common/bytes.h"
#include "engine/pack/payload.h"
#include "gloo/common/logging.h"

namespace regloo {
namespace {

// Rather than send slivers, wait until this much is allowed.
constexpr size_t kLeastPieceBytes = 4096;

/// Shortens a piece so that it ends between two blocks of its codec, or with its message.
size_t wholeBlocks(const Outgoing& message, size_t length) {
  const size_t end = message.sent + std::min(length, kMostPackedBytes);
  const size_t excess = end == message.size ? 0 : end % codecOf(message.packing)->blockBytes;
  return std::max(end - excess, message.sent) - message.sent;
}

}  // namespace

void Outbox::open(Member& destination, const Key& key, uint64_t word, uint8_t flags) {
  destination_ = &destination;
  key_ = key;
  word_ = word;
  flags_ = flags | kFirst;
  asked_ = deferred_ = acknowledged_ = false;
  granted_ = end_ = 0;
}

void Outbox::close() {
  stopWaiting();
  direct_.reset();
  loan_ = Loan::None;
  revoke();
  referred_ = 0;
}

void Outbox::stopWaiting() {
  hook_.unlink();
  demand_.clear();
}

FrameHeader Outbox::dataHeader() const {
  FrameHeader header = destination_->frame(FrameKind::Data, key_, word_);
  header.flags = flags_;
  return header;
}

void Outbox::noteSent(const FrameHeader& header) {
  flags_ = 0;
  asked_ |= header.has(kAsks);
  end_ = peer().writer().position();
}

bool Outbox::reachable() {
  destination_->requirePresent();
  if (!hook_.linked() && !peer().connected()) {
    peer().writer().awaitRoom(hook_);
  }
  return !hook_.linked();
}

bool Outbox::send(Outgoing& message, size_t ready) {
  // Its destination may have left since, having all that it needed.
  if (referred_ > 0) {
    if (!released()) {
      return false;
    }
    message.sent += std::exchange(referred_, 0);
    message.finished = message.sent == message.size;
    return true;
  }
  if (lender_) {
    return lendPieces(message, ready);
  }
  if (!reachable()) {
    return false;
  }
  if (ready - message.sent >= heap::kLeastSharedBytes && referTo(message, ready)) {
    demand_.set(peer());
    return false;
  }
  if (message.size > kMostBatchedBytes &&
      Lender::suits(message, peer(), buffers_, /*large=*/!key_.isCollective())) {
    lender_ = std::make_unique<Lender>(peer(), buffers_);
    return lendPieces(message, ready);
  }
  return !defers(message) && sendFrame(message, ready);
}

bool Outbox::lendPieces(Outgoing& message, size_t ready) {
  bool moved = lender_->collect(message);
  if (!message.finished) {
    destination_->requirePresent();
    while (const auto offer = lender_->lend(message, ready, *this)) {
      sendReference(offer->reference, offer->endsMessage ? kLast : 0, offer->key);
      moved = true;
    }
  }
  if (lender_->busy()) {
    demand_.set(peer());
  } else if (message.finished || message.staged) {
    lender_.reset();
    return true;
  }
  return moved;
}

bool Outbox::sendFrame(Outgoing& message, size_t ready) {
  size_t length = std::min(ready - message.sent, peer().link().pieceBytes());
  if (message.packing.isLossy() && message.size > 0) {
    length = wholeBlocks(message, std::min(ready - message.sent, std::max(length, kCacheLine)));
    if (length == 0) {
      return false;  // Whatever completes the block wakes the owner.
    }
  }
  const size_t least = std::min(length, kLeastPieceBytes) + kFrameCost;
  const bool granted = granted_ >= least;
  const size_t allowed = granted ? granted_ : peer().credit().available();
  // Asking early lets the grant arrive while the credit lasts.
  if (!asked_ && message.size - message.sent + kFrameCost > allowed) {
    flags_ |= kAsks;
  }
  if (allowed < least) {
    if (!asked_) {
      announce();
    }
    creditNeeded_ = least;
    peer().writer().awaitCredit(hook_);
    demand_.set(peer());
    return false;
  }
  if (length > allowed - kFrameCost) {
    length = (allowed - kFrameCost) / kCacheLine * kCacheLine;
    length = length > 0 ? length : allowed - kFrameCost;
  }
  if (message.packing && !message.packing.isLossy() && peer().packing().mayPay(length)) {
    length = wholeBlocks(message, length);
  }

  FrameHeader header = dataHeader();
  header.length = length;
  header.flags |= (granted ? kGranted : 0) | (message.sent + length == message.size ? kLast : 0);
  if (!write(header, message)) {
    peer().writer().awaitRoom(hook_);
    return false;
  }
  if (granted) {
    granted_ -= header.length + kFrameCost;
  } else {
    peer().credit().spend(header.length + kFrameCost);
  }
  noteSent(header);
  message.sent += length;
  message.finished = header.has(kLast);
  return true;
}

// Packing the frame, if it does, lowers the length in its header.
bool Outbox::write(FrameHeader& header, const Outgoing& message) {
  const ByteSpan plain{message.next(), header.length};
  PackingPolicy& policy = peer().packing();
  const bool packs = message.packing.isLossy()
                         ? plain.size >= codecOf(message.packing)->blockBytes
                         : message.packing && policy.mayPay(plain.size) && policy.takeTurn();
  if (!packs) {
    const uint64_t bodyId = message.bodyId != 0 ? message.bodyId + message.sent : 0;
    return peer().writer().trySend(header, plain.data, bodyId);
  }
  // A frame is packed only once: the peer keeps it if the link has no room.
  if (!peer().writer().writeBacklog()) {
    return false;
  }
  float* const residual = residualAt(message.residual, message.sent);
  const auto start = Clock::now();
  const ByteSpan packed = packPayload(message.packing, plain, peer().net().packed, residual);
  if (!message.packing.isLossy()) {
    policy.record(plain.size, packed.size, Clock::now() - start);
  }
  if (packed.size < plain.size) {
    header.packing = message.packing;
    header.length = packed.size;
  }
  peer().writer().send(header, header.packing ? packed.data : plain.data, 0);
  return true;
}

// The calls before this one are about to return their credit, which is cheaper than a grant. Only
// collectives may wait so, as messages are matched in the order of their first frames.
bool Outbox::defers(const Outgoing& message) {
  if (message.size + kFrameCost <= peer().credit().available() ||
      message.size > kMostBatchedBytes || !peer().net().batching || !key_.isCollective() ||
      started() || std::exchange(deferred_, true)) {
    return false;
  }
  creditNeeded_ = message.size + kFrameCost;
  peer().writer().defer(hook_);
  demand_.set(peer());
  return true;
}

bool Outbox::referTo(const Outgoing& message, size_t ready) {
  if (message.overwritten || !peer().sharesMemory()) {
    return false;
  }
  heap::Span span(message.next(), ready - message.sent);
  if (!span || !sharesHeap()) {
    return false;
  }
  referred_ = span.size();
  // A send that would not wait for its receive from other memory must not do so from this.
  const bool eager = !key_.isCollective() && referred_ + kFrameCost <= peer().credit().available();
  peer().credit().spend(eager ? referred_ + kFrameCost : 0);
  refer(std::move(span), {}, (ready == message.size ? kLast : 0) | (eager ? kEager : 0));
  return true;
}

void Outbox::share(heap::Span input, heap::Span output) {
  refer(std::move(input), std::move(output), kShares);
}

void Outbox::refer(heap::Span source, heap::Span result, uint8_t flags) {
  Reference reference{0, source.size(), source.offset(), result.offset()};
  reference.lease = lease_ = peer().leases().grant(std::move(source), std::move(result), *this);
  sendReference(reference, flags);
}

void Outbox::sendReference(const Reference& reference, uint8_t flags, const std::string& key) {
  FrameHeader header = dataHeader();
  header.kind = FrameKind::Reference;
  header.flags |= flags;
  header.length = sizeof reference + key.size();
  if (key.empty()) {
    peer().writer().send(header, viewOf(reference).data(), 0);
  } else {
    peer().sendControl(header, std::string(viewOf(reference)) + key);
  }
  noteSent(header);
}

bool Outbox::released() {
  if (lease_ != 0) {
    awaitReleases();
  }
  return lease_ == 0;
}

void Outbox::awaitReleases() {
  destination_->requirePresent();
  demand_.set(peer());
}

// Within a host, one that was not used means that the peer's call has failed. Its cause will come.
void Outbox::onRelease(uint64_t lease, bool used) {
  if (lender_ && lender_->onRelease(lease, used)) {
    wake();
  } else if (used) {
    lease_ = 0;
    wake();
  }
}

void Outbox::revoke() noexcept {
  lender_.reset();
  if (lease_ != 0) {
    peer().leases().revoke(std::exchange(lease_, 0));
  }
}

void Outbox::announce() {
  const FrameHeader header = dataHeader();
  peer().sendControl(header);
  noteSent(header);
}

void Outbox::sendAck() {
  peer().sendControl(destination_->frame(FrameKind::Ack, key_));
  coverEarlierFrames();
}

bool Outbox::acknowledged() {
  if (!acknowledged_) {
    destination_->requirePresent();
    demand_.set(peer());
  }
  return acknowledged_;
}

bool Outbox::departed() {
  if (end_ != 0 && !peer().writer().departed(end_)) {
    peer().writer().awaitDeparture(hook_);
    return false;
  }
  end_ = 0;
  return true;
}

uint64_t Outbox::departures() {
  const bool awaitsRoom = hook_.linked() && !demand_.isSet();
  if ((end_ == 0 && !awaitsRoom) || !peer().connected()) {
    return 0;
  }
  const uint64_t position = peer().writer().departedPosition();
  return awaitsRoom || position < end_ ? position + 1 : 0;
}

void Outbox::offer(size_t size, uint8_t flags, const std::string& ticket) {
  if (!started()) {
    announce();
  }
  FrameHeader header = destination_->frame(FrameKind::Offer, key_, size);
  header.flags = flags;
  peer().sendControl(header, ticket);
}

bool Outbox::sendDirectly(Outgoing& message, size_t ready) {
  if (!direct_) {
    direct_.emplace().size = ready - message.sent;
    offer(direct_->size, ready == message.size ? kLast : 0);
  }
  if (!direct_->key) {
    demand_.set(peer());
    return false;
  }
  size_t placed = direct_->size;
  try {
    if (!direct_->move && placed > 0) {
      direct_->move =
          peer().link().move({true, const_cast<char*>(message.next()), placed, *direct_->key, 0});
    }
    if (direct_->move && !direct_->move->finished()) {
      awaitMove();
      return false;
    }
  } catch (const gloo::IoException& error) {
    GLOO_INFO("Copying a large message, as its direct write failed: ", error.what());
    placed = 0;  // If the link itself is at fault, the frames will show it.
  }
  endDirectly(placed);
  message.staged = placed == 0;
  message.sent += placed;
  message.finished = message.sent == message.size;
  return true;
}

bool Outbox::sendFromGpu(Outgoing& message, size_t ready) {
  const bool taken = direct_ && direct_->key && direct_->size > 0;
  const bool moved = reachable() && sendDirectly(message, ready);
  peer().gpuWriteFailed |= taken && message.staged;
  return moved;
}

void Outbox::endDirectly(size_t placed) {
  direct_->move.reset();
  if (direct_->size > 0) {
    peer().sendControl(destination_->frame(FrameKind::Placed, key_, placed));
  }
  direct_.reset();
  coverEarlierFrames();
}

void Outbox::letGo() {
  peer().leases().makePrivate(lease_);
  if (lender_) {
    lender_->letGo();
  }
}

std::optional<bool> Outbox::offerLoan(const LoanTicket& ticket, size_t size) {
  if (loan_ == Loan::None) {
    loan_ = Loan::Offered;
    offer(size, kLast, std::string(viewOf(ticket)));
  }
  if (loan_ == Loan::Offered) {
    awaitReleases();
    return std::nullopt;
  }
  return std::exchange(loan_, Loan::None) == Loan::Accepted;
}

void Outbox::lendCopy(std::shared_ptr<const GpuCopy> copy, size_t offset, size_t size, bool last) {
  destination_->requirePresent();
  demand_.clear();
  sendReference({peer().leases().grant(std::move(copy)), size, offset, 0},
                kOnGpu | (last ? kLast : 0));
}

void Outbox::lendInPlace(size_t offset, size_t size) {
  lease_ = peer().leases().grant(heap::Span(), heap::Span(), *this);
  sendReference({lease_, size, offset, 0}, kOnGpu);
}

void Outbox::endLoan(size_t size) {
  demand_.clear();
  peer().sendControl(destination_->frame(FrameKind::Placed, key_, size));
  coverEarlierFrames();
}

void Outbox::onAnswer(const FrameHeader& header, const std::string& payload) {
  if (header.kind == FrameKind::Ack) {
    acknowledged_ = true;
  } else if (header.kind == FrameKind::Grant) {
    granted_ += header.word;
  } else if (loan_ == Loan::Offered) {
    loan_ = header.kind == FrameKind::Accept ? Loan::Accepted : Loan::Declined;
  } else if (header.kind == FrameKind::Target && direct_ && !direct_->key) {
    direct_->size = std::min<size_t>(direct_->size, header.word);
    direct_->key = payload;
  }
  wake();
}

void Outbox::wake() {
  stopWaiting();
  owner_.wake();
}

}  // namespace regloo
