#include "engine/exec/gpu/direct.h"

#include <tuple>

namespace regloo::gpu {
namespace {

using cuda::NicMemory;
constexpr size_t kPieceBytes = NicMemory::kPieceBytes;
constexpr size_t kSlotBytes = NicMemory::kSlotBytes;

size_t endOfPiece(size_t position, size_t messageBytes) {
  return std::min((position / kPieceBytes + 1) * kPieceBytes, messageBytes);
}

}  // namespace

std::unique_ptr<DirectSender> DirectSender::open(Resources& resources, Outbox& outbox) {
  NicMemory& memory = resources.gpu.nicMemory();
  auto slot = outbox.writesFrom(memory) ? memory.takeSlot(NicMemory::kSending) : nullptr;
  if (!slot) {
    return nullptr;
  }
  resources.note("offered by GPUDirect RDMA, because the NIC has passed its probe");
  return std::make_unique<DirectSender>(resources.queue, std::move(slot));
}

// After a failure the NIC may go on reading the slot, but only into one that has been retired.
bool DirectSender::advance(Outbox& outbox, Outgoing& message, const char* data, size_t ready) {
  bool moved = copies_.poll();
  if (message.staged) {
    return moved;
  }
  if (const size_t from = copies_.queued(), end = endOfPiece(from, message.size);
      from < end && end <= ready && end <= message.sent + kSlotBytes) {
    copies_.push(cuda::copyJob(slot_.get() + from % kSlotBytes, data + from, end - from),
                 end - from);
    moved = true;
  }
  if (message.sent < copies_.done()) {
    message.origin = message.sent;
    message.data = slot_.get() + message.sent % kSlotBytes;
    moved |= outbox.sendFromGpu(message, endOfPiece(message.sent, message.size));
  }
  return moved;
}

std::unique_ptr<DirectReceiver> DirectReceiver::open(Resources& resources, Inbox& inbox) {
  if (!inbox.isDirect() || !resources.queue.readsFromNics()) {
    return nullptr;
  }
  NicMemory& memory = resources.gpu.nicMemory();
  auto slot = inbox.admits(memory) ? memory.takeSlot(NicMemory::kReceiving) : nullptr;
  return slot ? std::make_unique<DirectReceiver>(resources.queue, std::move(slot)) : nullptr;
}

// The registration stays, so nothing stops a late write.
DirectReceiver::~DirectReceiver() {
  if (exposed_) {
    std::ignore = slot_.release();
  }
}

bool DirectReceiver::takes(const Inbox& inbox, size_t front, size_t bytes) const {
  return inbox.isDirect() && arrived_ + front >= endOfPiece(arrived_, bytes);
}

bool DirectReceiver::advance(Inbox& inbox, size_t bytes, size_t done) {
  const size_t end = endOfPiece(arrived_, bytes);
  if (end > done + kSlotBytes) {
    return false;
  }
  const std::optional<size_t> placed =
      inbox.read(slot_.get() + arrived_ % kSlotBytes, 0, end - arrived_);
  exposed_ = !placed && inbox.isDirect();  // An offer that was declined is gone.
  if (placed) {
    queue_.noteNicWrite();
    arrived_ += *placed;
  }
  return placed.has_value();
}

ByteSpan DirectReceiver::readable(size_t position) const {
  return {slot_.get() + position % kSlotBytes, endOfPiece(position, arrived_) - position};
}

}  // namespace regloo::gpu
