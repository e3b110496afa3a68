#include "engine/exec/gpu/receiver.h"

namespace regloo::gpu {
namespace {

// The driver may not map anything while a `cudaFree` waits for the stream of this very call.
constexpr std::chrono::seconds kMappingPatience{1};

}  // namespace

bool Receiver::advance(Inbox& inbox, size_t done, bool canStart) {
  polls_ = false;
  if (finished_) {
    return false;
  }
  if (borrowing_) {
    return takePieces();
  }
  const std::optional<size_t> front = inbox.checkedFront(bytes_ - arrived_);
  if (!front) {
    return false;
  }
  const bool isNew = !std::exchange(present_, true);
  if (const LoanTicket* const ticket = inbox.loan(); ticket != nullptr && arrived_ == 0) {
    if (const std::optional<bool> accepted = considerLoan(inbox, *ticket, canStart)) {
      return isNew || *accepted;
    }
  }
  return stage(inbox, *front, done) || isNew;
}

std::optional<bool> Receiver::considerLoan(Inbox& inbox, const LoanTicket& ticket, bool canStart) {
  if (!import_) {
    GpuRegions::Imported* const region = inbox.source().peer->gpuRegions().find(ticket.region);
    if (region == nullptr) {
      return std::nullopt;
    }
    if (!region->mapping) {
      region->mapping =
          cuda::Import::begin(resources_.gpu, std::move(region->file), ticket.region, region->size);
    }
    import_ = std::static_pointer_cast<cuda::Import>(region->mapping);
  }
  if (import_->pending()) {
    mapBy_ = std::min(mapBy_, Clock::now() + kMappingPatience);
    polls_ = true;
    return Clock::now() < mapBy_ ? std::optional(false) : std::nullopt;
  }
  if (import_->dataFor(resources_.gpu) == nullptr) {
    return std::nullopt;
  }
  if (canStart) {
    inPlace_ = ticket.inPlace != 0;
    lender_ = &inbox;
    borrowing_ = true;
    inbox.acceptLoan();
  }
  return canStart;
}

bool Receiver::takePieces() {
  bool moved = false;
  while (const std::optional<Reference> piece = lender_->takePiece()) {
    if (piece->size > bytes_ - arrived_ || piece->source + piece->size > import_->size()) {
      throw WrongLength(lender_->source().rank,
                        static_cast<ptrdiff_t>(arrived_ + piece->size - bytes_), false);
    }
    pieces_.push_back({piece->lease, import_->dataFor(resources_.gpu) + piece->source, arrived_,
                       arrived_ + piece->size});
    onGpu_ = arrived_ += piece->size;
    moved = true;
  }
  borrowing_ = lender_->onLoan();
  finished_ = !borrowing_ && arrived_ == bytes_;
  return moved || !borrowing_;
}

bool Receiver::release(size_t done) {
  bool moved = false;
  for (; !pieces_.empty() && pieces_.front().end <= done; pieces_.pop_front()) {
    lender_->releasePiece(pieces_.front().lease);
    moved = true;
  }
  if (done == bytes_) {
    ring_.reset();
    direct_.reset();
  }
  return moved;
}

bool Receiver::stage(Inbox& inbox, size_t front, size_t done) {
  if (arrived_ == 0 && !ring_ && !direct_) {
    direct_ = DirectReceiver::open(resources_, inbox);
  }
  if (!ring_ && direct_ && direct_->takes(inbox, front, bytes_)) {
    const bool moved = direct_->advance(inbox, bytes_, done);
    onGpu_ = arrived_ = direct_->arrived();
    finished_ = arrived_ == bytes_;
    return moved;
  }
  if (!ring_ && !(ring_ = Ring::take(resources_.gpu, bytes_))) {
    polls_ = true;
    return false;
  }
  const size_t room =
      std::min(std::max(done, onGpu_) + ring_->size(), ring_->endOfLap(arrived_)) - arrived_;
  if (room == 0) {
    return false;
  }
  // No room is given for a direct write, which could land after the ring has gone back to its pool.
  const std::optional<size_t> read = inbox.read(ring_->at(arrived_), std::min(front, room), 0);
  arrived_ += read.value_or(0);
  finished_ = read && arrived_ == bytes_;
  return read.has_value();
}

ByteSpan Receiver::readable(size_t position) const {
  if (position < onGpu_ && direct_) {
    return direct_->readable(position);
  }
  for (const Piece& piece : pieces_) {
    if (position < piece.end) {
      return {piece.data + (position - piece.begin), piece.end - position};
    }
  }
  if (!ring_) {
    return {};
  }
  const size_t whole = finished_ ? arrived_ : arrived_ - arrived_ % ring_->pieceBytes();
  return {ring_->at(position), std::clamp(whole, position, ring_->endOfLap(position)) - position};
}

}  // namespace regloo::gpu
