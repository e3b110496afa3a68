#include "engine/exec/gpu/sender.h"

#include "cuda/ipc.h"

namespace regloo::gpu {
namespace {

// Less is staged in the time that a process waits for its turn on a shared GPU.
constexpr size_t kLeastLoanBytes = size_t{256} << 10;

}  // namespace

Sender::Sender(cuda::Gpu& gpu, const char* data, size_t bytes, Packing packing)
    : gpu_(gpu),
      data_(data),
      message_{.size = bytes, .staged = true, .packing = packing},
      copies_(gpu, gpu.outward()) {
  if (bytes < kLeastLoanBytes) {
    neverLend();
  }
}

void Sender::neverLend() {
  if (way_ == Way::Lend) {
    way_ = message_.size >= kLeastDirectBytes ? Way::Write : Way::Stage;
  }
}

bool Sender::advance(Outbox& outbox, size_t ready) {
  if (way_ == Way::Lend) {
    if (!outbox.reachable()) {
      return false;
    }
    if (outbox.mayLend()) {
      return ready == message_.size && lend(outbox);
    }
    neverLend();
  }
  return way_ == Way::Write ? write(outbox, ready) : stage(outbox, ready);
}

bool Sender::write(Outbox& outbox, size_t ready) {
  if (!direct_) {
    if (ready == 0 || !outbox.reachable()) {
      return false;
    }
    direct_ = DirectSender::open(gpu_, outbox);
    message_.staged = !direct_;
    way_ = direct_ ? Way::Write : Way::Stage;
    return true;
  }
  const bool moved = direct_->advance(outbox, message_, data_, ready);
  written_ = message_.sent - message_.sent % cuda::NicMemory::kPieceBytes;
  if (finished() || message_.staged) {
    way_ = Way::Stage;
    direct_.reset();
  }
  if (message_.staged) {
    copies_.add(written_);  // Staging starts there.
  }
  return moved;
}

bool Sender::lend(Outbox& outbox) {
  if (ticket_.empty()) {
    ticket_ = cuda::ticketFor(gpu_, data_, message_.size);
  }
  const std::optional<bool> read = ticket_.empty() ? false : outbox.lend(ticket_, message_.size);
  if (read) {
    message_.finished = *read;
    neverLend();
  }
  return read.has_value();
}

bool Sender::stage(Outbox& outbox, size_t ready) {
  if (message_.size == 0) {
    return outbox.send(message_, 0);
  }
  if (ready == 0) {
    return false;
  }
  if (!ring_) {
    ring_.emplace(gpu_, message_.size);
  }
  bool moved = copies_.poll();
  for (size_t from = copies_.queued(); from < ready; from = copies_.queued()) {
    const size_t end = std::min(from + ring_->pieceBytes(), message_.size);
    if (end > ready || end > message_.sent + ring_->size()) {
      break;
    }
    gpu_.copy(ring_->at(from), data_ + from, end - from, gpu_.outward());
    copies_.add(end - from);
    moved = true;
  }
  if (message_.sent < copies_.done()) {
    message_.origin = message_.sent;
    message_.data = ring_->at(message_.sent);
    moved |= outbox.send(message_, std::min(copies_.done(), ring_->endOfLap(message_.sent)));
  }
  if (finished()) {
    ring_.reset();
  }
  return moved;
}

}  // namespace regloo::gpu
