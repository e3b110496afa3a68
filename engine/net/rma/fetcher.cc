#include "engine/net/rma/fetcher.h"

#include <atomic>
#include <cstring>

#include "gloo/common/logging.h"
#include "gloo/common/utils.h"

namespace regloo {

// So that a checked read which brings nothing does not pass.
constexpr int kUnread = 0xa5;

Fetcher::~Fetcher() {
  net_.oom.cleanUp([&] { declineTheRest(); });
  for (Piece& piece : pieces_) {
    net_.rmaMemory.giveBack(piece.landing, piece.arrived);
  }
}

void Fetcher::add(const Reference& reference, std::string key, bool endsMessage) {
  if (reference.size > kReadPieceBytes || pieces_.size() > kMostPiecesLent) {
    throw gloo::IoException("it has lent more than it may");
  }
  if (declining_) {
    peer_.releaseReference(reference, false);
  } else {
    pieces_.push_back({reference, std::move(key), endsMessage});
  }
}

bool Fetcher::begin(Piece& piece, char* place, CallBuffers* buffers) try {
  const Lending lending = peer_.connected() ? peer_.link().lending() : Lending::None;
  const size_t size = piece.reference.size;
  RmaSpan span = net_.rmaMemory.find(place, piece.landing.empty() ? size : kReadPieceBytes,
                                     /*toWrite=*/true, lending, buffers);
  if (span && piece.reference.source != 0) {
    std::memset(place, kUnread, size);
  }
  if (span &&
      (piece.move = peer_.link().move({false, span.data, size, piece.key, 0, span.memory}))) {
    piece.place = place;
    piece.shared = std::move(span.shared);
    piece.allocation = std::move(span.allocation);
    piece.unstoppable = lending == Lending::Aliases;
  }
  return piece.move != nullptr;
} catch (const gloo::IoException& error) {
  GLOO_INFO("A large message is copied, as it cannot be read: ", error.what());
  return false;
}

bool Fetcher::beginInLanding(Piece& piece) {
  piece.landing = net_.rmaMemory.takeLanding(/*isFirst=*/&piece == &pieces_.front());
  if (piece.landing.empty() ||
      !begin(piece, static_cast<char*>(piece.landing.front().get()), nullptr)) {
    net_.rmaMemory.giveBack(piece.landing, /*reusable=*/true);
  }
  return piece.place != nullptr;
}

// Asking a move whether it has finished is also what starts it.
bool Fetcher::awaitFirst() try {
  Piece& first = pieces_.front();
  for (Piece& piece : pieces_) {
    if (piece.move && piece.move->finished() && &piece == &first) {
      noteArrival(first);
    }
  }
  return first.arrived;
} catch (const gloo::IoException& error) {
  GLOO_INFO("A large message is copied, as its read has failed: ", error.what());
  declineTheRest();
  return !empty();
}

void Fetcher::noteArrival(Piece& piece) {
  piece.move.reset();
  piece.allocation.reset();
  // Another call that fails may have replaced a page that the two have in common.
  if (const heap::Span shared = std::exchange(piece.shared, {}); shared && !shared.isShared()) {
    shared.fetch(0, piece.reference.size);
  }
  const uint64_t expected = piece.reference.source;
  if (expected != 0 && checksumOf({piece.place, piece.reference.size}) != expected) {
    if (static std::atomic<bool> warned = false; !warned.exchange(true)) {
      GLOO_WARN(
          "A read by RDMA on ", gloo::getHostname(),
          " brought other bytes than were lent, so such messages are copied. Either the sender"
          " has changed its buffer too early, or the NIC or its driver is at fault.");
    }
    throw gloo::IoException("its checksum is wrong");
  }
  piece.arrived = released_ = net_.moved = true;
  peer_.releaseReference(piece.reference, true);
}

void Fetcher::declineTheRest() {
  // Nothing may throw before the NIC has been cut off from every piece.
  std::list<Piece> declined;
  declined.splice(declined.end(), pieces_, std::ranges::find(pieces_, false, &Piece::arrived),
                  pieces_.end());
  for (Piece& piece : declined) {
    piece.move.reset();
    const bool goesOn = piece.unstoppable && piece.shared;
    if (goesOn) {
      piece.shared.makePrivate();
      piece.shared.quarantine();
    }
    net_.rmaMemory.giveBack(piece.landing, /*reusable=*/!goesOn);
    declining_ = true;
  }
  for (const Piece& piece : declined) {
    peer_.releaseReference(piece.reference, false);
  }
}

ByteSpan Fetcher::peek() {
  Piece& first = pieces_.front();
  if (first.place == nullptr && !beginInLanding(first)) {
    declineTheRest();
    return {};
  }
  // The next one travels while this one is reduced.
  if (const auto second = std::next(pieces_.begin());
      second != pieces_.end() && second->place == nullptr && !first.endsMessage) {
    beginInLanding(*second);
  }
  return awaitFirst() ? ByteSpan{first.place + first.consumed, size()} : ByteSpan{};
}

void Fetcher::consume(size_t size) {
  Piece& first = pieces_.front();
  first.consumed += size;
  if (first.consumed == first.reference.size) {
    net_.rmaMemory.giveBack(first.landing, /*reusable=*/true);
    pieces_.pop_front();
  }
  net_.moved = true;
}

std::optional<size_t> Fetcher::read(char* destination, size_t size, size_t room,
                                    CallBuffers* buffers) {
  size_t offset = 0;
  for (Piece& piece : pieces_) {
    if (!piece.landing.empty() || offset + piece.reference.size > room ||
        (piece.place == nullptr && !begin(piece, destination + offset, buffers))) {
      break;
    }
    offset += piece.reference.size;
    if (piece.endsMessage) {
      break;
    }
  }
  if (offset > 0) {
    size = awaitFirst() ? this->size() : 0;
  } else {
    const ByteSpan arrived = peek();
    size = std::min(size, arrived.size);
    std::copy_n(arrived.data, size, destination);
  }
  if (size == 0) {
    return std::nullopt;
  }
  consume(size);
  return size;
}

}  // namespace regloo
