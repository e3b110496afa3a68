#pragma once

#include <memory>
#include <optional>

#include "engine/exec/gpu/direct.h"
#include "engine/exec/gpu/ring.h"
#include "engine/net/inbox.h"

namespace regloo::gpu {

/// Brings one message to where a GPU can read it: the sender's own memory, a slot that a NIC
/// writes to, or else a pinned ring.
class Receiver {
 public:
  Receiver(cuda::Gpu& gpu, size_t bytes) : gpu_(gpu), bytes_(bytes) {}

  /// Takes in what has arrived, and tells if it got on. The GPU has read the first `done` bytes.
  bool advance(Inbox& inbox, size_t done);

  /// The ring or the slot, once the GPU has read it all.
  void giveBackMemory() {
    ring_.reset();
    direct_.reset();
  }

  /// What the GPU may read from this position on, in whole pieces.
  ByteSpan readable(size_t position) const;
  bool isLoan() const { return loan_ != nullptr; }
  bool isOnGpu(size_t position) const { return isLoan() || position < written(); }
  /// Whether what was read can be relied on. A lender that has failed may have changed it.
  bool trusted() const { return !isLoan() || finished_; }
  /// Whether it has finished with the inbox. The GPU may still be reading the ring.
  bool finished() const { return finished_; }

 private:
  bool stage(Inbox& inbox, size_t done);
  /// The leading bytes that a NIC has written.
  size_t written() const { return direct_ ? direct_->arrived() : 0; }

  cuda::Gpu& gpu_;
  size_t bytes_;
  std::shared_ptr<const char> loan_;
  std::unique_ptr<DirectReceiver> direct_;
  std::optional<Ring> ring_;
  size_t arrived_ = 0;
  bool finished_ = false;
};

}  // namespace regloo::gpu
