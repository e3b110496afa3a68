#include "engine/exec/gpu/sender.h"

#include "engine/exec/gpu/cuda_reduction.h"

namespace regloo::gpu {

Sender::Sender(Resources& resources, Lending& source, Packing packing, float* residual)
    : resources_(resources),
      data_(source.data),
      residual_(residual),
      message_{.size = source.bytes, .staged = true, .packing = packing},
      loan_(resources, source),
      copies_(resources.queue, packing.isLossy() ? cuda::Gpu::kInward : cuda::Gpu::kOutward) {
  if (packing.isLossy()) {
    resources.note("staged through the host, because it is packed there");
    way_ = Way::Stage;
  } else if (source.bytes < kLeastLentBytes) {
    resources.note("staged through the host, because a message is small");
    way_ = Way::Stage;
  }
}

bool Sender::advance(Outbox& outbox, size_t ready) {
  polls_ = false;
  return way_ == Way::Lend    ? lend(outbox, ready)
         : way_ == Way::Write ? write(outbox, ready)
                              : stage(outbox, ready);
}

bool Sender::lend(Outbox& outbox, size_t ready) {
  // Once it has been offered, the destination may leave with all that it needs.
  if (!loan_.begun() &&
      (!outbox.reachable() || (outbox.borrower() != nullptr && ready < message_.size))) {
    return false;
  }
  bool moved = false;
  const Loan::State state = loan_.advance(outbox, moved);
  polls_ = state == Loan::State::Busy;
  message_.finished = state == Loan::State::Finished;
  if (state == Loan::State::Refused) {
    message_.sent = loan_.lent();
    copies_.startAt(message_.sent);
    way_ = message_.sent == 0 && message_.size >= kLeastDirectBytes ? Way::Write : Way::Stage;
    return true;
  }
  return moved;
}

bool Sender::write(Outbox& outbox, size_t ready) {
  if (!direct_) {
    if (ready == 0 || !outbox.reachable()) {
      return false;
    }
    direct_ = DirectSender::open(resources_, outbox);
    message_.staged = !direct_;
    way_ = direct_ ? Way::Write : Way::Stage;
    return true;
  }
  const bool moved = direct_->advance(outbox, message_, data_, ready);
  written_ = message_.sent - message_.sent % cuda::NicMemory::kPieceBytes;
  if (message_.staged && direct_->busy()) {
    return moved;  // A copy into its slot must end first.
  }
  if (finished() || message_.staged) {
    way_ = Way::Stage;
    direct_.reset();
    copies_.startAt(written_);
    return true;
  }
  return moved;
}

// The codec on the host then has nothing left to round, and so needs no residual.
GpuJob Sender::copyToRing(size_t from, size_t end) const {
  return message_.packing.isLossy() ? roundingJob(message_.packing, ring_->at(from), data_ + from,
                                                  end - from, residualAt(residual_, from))
                                    : cuda::copyJob(ring_->at(from), data_ + from, end - from);
}

bool Sender::stage(Outbox& outbox, size_t ready) {
  if (message_.size == 0) {
    return outbox.send(message_, 0);
  }
  if (ready == 0) {
    return false;
  }
  if (!ring_ && !(ring_ = Ring::take(resources_.gpu, message_.size))) {
    polls_ = true;
    return false;
  }
  if (copies_.queued() == 0 && message_.size >= kLeastLentBytes && !message_.packing.isLossy() &&
      outbox.borrower() == nullptr) {
    resources_.note("staged through the host, because the link has neither CUDA IPC nor GPUDirect");
  }
  bool moved = copies_.poll();
  for (size_t from = copies_.queued(); from < ready; from = copies_.queued()) {
    const size_t end = std::min(ring_->endOfPiece(from), message_.size);
    if (end > ready || end > message_.sent + ring_->size()) {
      break;
    }
    copies_.push(copyToRing(from, end), end - from);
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
