#pragma once

#include "engine/exec/gpu/direct.h"
#include "engine/exec/gpu/ring.h"

namespace regloo::gpu {

/// Brings one message to where a GPU can read it: the sender's memory, a slot that a NIC writes
/// to, or else a pinned ring. The first two may give way to the last at any piece.
class Receiver {
 public:
  Receiver(Resources& resources, size_t bytes) : resources_(resources), bytes_(bytes) {}

  /// Takes in what has arrived, and tells if it got on. The GPU has read the first `done` bytes. A
  /// loan ties up its sender's pool, and so is accepted only once the step `canStart`.
  bool advance(Inbox& inbox, size_t done, bool canStart);
  /// Gives back what the GPU has read, and tells if it got on.
  bool release(size_t done);

  /// What the GPU may read from this position on, in whole pieces.
  ByteSpan readable(size_t position) const;
  bool isOnGpu(size_t position) const { return position < onGpu_; }
  /// Whether the sender has come to this message.
  bool present() const { return present_; }
  /// Whether what was read can be relied on. A lender that has failed may have changed it.
  bool trusted() const { return !inPlace_ || finished_; }
  /// Whether it has finished with the inbox's stream. The GPU may still be reading.
  bool finished() const { return finished_; }
  /// Whether it waits for something that wakes nobody.
  bool polls() const { return polls_; }

 private:
  struct Piece {
    uint64_t lease;
    const char* data;
    size_t begin;
    size_t end;
  };

  /// Nothing if the loan is to be declined.
  std::optional<bool> considerLoan(Inbox& inbox, const LoanTicket& ticket, bool canStart);
  bool takePieces();
  bool stage(Inbox& inbox, size_t front, size_t done);

  Resources& resources_;
  size_t bytes_;
  bool present_ = false;
  bool polls_ = false;

  Deadline mapBy_ = kNever;
  std::shared_ptr<cuda::Import> import_;
  Inbox* lender_ = nullptr;  // Once a loan has been accepted.
  bool borrowing_ = false;
  bool inPlace_ = false;
  std::list<Piece> pieces_;

  std::unique_ptr<DirectReceiver> direct_;
  std::optional<Ring> ring_;
  size_t onGpu_ = 0;  // The leading bytes that were lent, or that a NIC has written.
  size_t arrived_ = 0;
  bool finished_ = false;
};

}  // namespace regloo::gpu
