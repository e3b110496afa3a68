#pragma once

#include <optional>

#include "cuda/fence.h"
#include "engine/gpu/ring.h"
#include "engine/outbox.h"

namespace regloo::gpu {

/// Sends one message from GPU memory. It lends the memory to a receiver on this host, and otherwise
/// stages it.
class Sender {
 public:
  Sender(cuda::Gpu& gpu, const char* data, size_t bytes);

  /// For data that is about to be overwritten, by a step that may be waiting for the receiver's.
  void neverLend() { lendable_ = false; }

  /// Does what it can with the first `ready` bytes, and tells if it got on.
  bool advance(Outbox& outbox, size_t ready);

  bool finished() const { return message_.finished; }
  /// Whether it waits for the GPU, which wakes nobody.
  bool busy() const { return copies_.busy(); }
  /// The bytes that it no longer needs.
  size_t released() const { return finished() ? message_.size : copies_.done(); }

 private:
  bool lend(Outbox& outbox);
  bool stage(Outbox& outbox, size_t ready);

  cuda::Gpu& gpu_;
  const char* data_;
  Outgoing message_;
  bool lendable_;
  std::string ticket_;
  std::optional<Ring> ring_;
  cuda::Progress copies_;
};

}  // namespace regloo::gpu
