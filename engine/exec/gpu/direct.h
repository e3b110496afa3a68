#pragma once

#include "cuda/nic_memory.h"
#include "engine/exec/gpu/resources.h"
#include "engine/net/inbox.h"
#include "engine/net/outbox.h"

// GPUDirect RDMA: a NIC writes a message, piece by piece, from a slot on one GPU to a slot on
// another. Once a piece is declined or has failed, the rest of the message is staged.
namespace regloo::gpu {

class DirectSender {
 public:
  /// Null unless the link, which is reachable, writes from the GPU and a slot is free.
  static std::unique_ptr<DirectSender> open(Resources& resources, Outbox& outbox);
  DirectSender(cuda::WorkQueue& queue, cuda::FreeList<char>::Lease slot)
      : slot_(std::move(slot)), copies_(queue, cuda::Gpu::kInward) {}

  /// Does what it can with the first `ready` bytes of `data`, and tells if it got on. It is over
  /// once the message is finished or staged.
  bool advance(Outbox& outbox, Outgoing& message, const char* data, size_t ready);
  bool busy() const { return copies_.busy(); }

 private:
  cuda::FreeList<char>::Lease slot_;
  cuda::Progress copies_;
};

class DirectReceiver {
 public:
  /// Null unless a piece is on offer, the link can place it and a slot is free.
  static std::unique_ptr<DirectReceiver> open(Resources& resources, Inbox& inbox);
  DirectReceiver(cuda::WorkQueue& queue, cuda::FreeList<char>::Lease slot)
      : queue_(queue), slot_(std::move(slot)) {}
  DirectReceiver(const DirectReceiver&) = delete;
  DirectReceiver& operator=(const DirectReceiver&) = delete;
  ~DirectReceiver();

  /// Whether the inbox's front, of this size, is the next piece of a message of `bytes`.
  bool takes(const Inbox& inbox, size_t front, size_t bytes) const;
  /// Tells whether that piece has arrived. The GPU has read the first `done` bytes.
  bool advance(Inbox& inbox, size_t bytes, size_t done);

  size_t arrived() const { return arrived_; }
  ByteSpan readable(size_t position) const;

 private:
  cuda::WorkQueue& queue_;
  cuda::FreeList<char>::Lease slot_;
  size_t arrived_ = 0;
  bool exposed_ = false;  // The sender may be writing to the slot.
};

}  // namespace regloo::gpu
