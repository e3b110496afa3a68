#include "engine/net/rma/lender.h"

#include "engine/net/outbox.h"

namespace regloo {
namespace {

// Less is copied sooner than a read can be arranged.
constexpr size_t kLeastPieceBytes = size_t{256} << 10;
// So that the last piece, too, is found in the heap.
constexpr size_t kLeastTailBytes = 2 * heap::kLeastSharedBytes;

}  // namespace

bool Lender::suits(const Outgoing& message, Peer& peer, CallBuffers* buffers, bool large) {
  const size_t left = message.size - message.sent;
  if (left < (large ? kLeastDirectBytes : kLeastPieceBytes) || message.staged ||
      message.packing.isLossy()) {
    return false;
  }
  const Lending lending = peer.link().lending();
  return lending != Lending::None &&
         peer.net().rmaMemory.find(message.next(), left, /*toWrite=*/false, lending, buffers);
}

bool Lender::collect(Outgoing& message) {
  const size_t before = pieces_.size();
  for (; busy() && pieces_.front().used; pieces_.pop_front()) {
    if (*pieces_.front().used) {
      peer_.notePieceRead();
    } else {
      declined_ = true;
    }
    message.sent += declined_ ? 0 : pieces_.front().size;
    lentBytes_ -= pieces_.front().size;
  }
  if (!busy()) {
    message.staged |= std::exchange(declined_, false);
    message.finished = message.sent == message.size;
  }
  return pieces_.size() < before;
}

std::optional<Lender::Offer> Lender::lend(Outgoing& message, size_t ready, Outbox& holder) {
  const size_t position = message.sent + lentBytes_;
  size_t size = std::min(ready - position, kReadPieceBytes);
  if (declined_ || message.staged || pieces_.size() == kMostPiecesLent || size == 0 ||
      (size < kLeastPieceBytes && ready < message.size)) {
    return std::nullopt;
  }
  if (const size_t tail = message.size - position - size; tail > 0 && tail < kLeastTailBytes) {
    size -= kLeastTailBytes;
  }
  gloo::transport::Link& link = peer_.link();
  RmaSpan span = peer_.net().rmaMemory.find(message.next() + lentBytes_, size, /*toWrite=*/false,
                                            link.lending(), buffers_);
  auto region = span ? link.lend(*span.memory, span.data, size) : nullptr;
  if (!region) {
    message.staged = !busy();
    return std::nullopt;
  }
  size = region->size();
  const uint64_t checksum =
      peer_.hasProvenReads() ? 0 : checksumOf({message.next() + lentBytes_, size});
  Offer offer{{0, size, checksum, 0}, region->key(), position + size == message.size};
  Piece& piece = pieces_.emplace_back(Piece{0, size});
  piece.lease = offer.reference.lease =
      peer_.leases().grant(std::move(span), std::move(region), holder);
  lentBytes_ += size;
  return offer;
}

bool Lender::onRelease(uint64_t lease, bool used) {
  const auto piece = std::ranges::find(pieces_, lease, &Piece::lease);
  if (piece != pieces_.end()) {
    piece->used = used;
  }
  return piece != pieces_.end();
}

void Lender::letGo() noexcept {
  for (const Piece& piece : pieces_) {
    peer_.leases().makePrivate(piece.lease);
  }
}

void Lender::revoke() noexcept {
  for (; busy(); pieces_.pop_front()) {
    peer_.leases().revoke(pieces_.front().lease);
  }
}

}  // namespace regloo
