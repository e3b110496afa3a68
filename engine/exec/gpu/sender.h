#pragma once

#include <optional>

#include "cuda/fence.h"
#include "engine/exec/gpu/direct.h"
#include "engine/exec/gpu/ring.h"
#include "engine/net/outbox.h"

namespace regloo::gpu {

/// Sends one message from GPU memory. It lends the memory to a receiver on this host, has a NIC
/// write it if one can, and otherwise stages it.
class Sender {
 public:
  Sender(cuda::Gpu& gpu, const char* data, size_t bytes, Packing packing);

  /// For data that is about to be overwritten, by a step that may be waiting for the receiver's.
  void neverLend();

  /// Does what it can with the first `ready` bytes, and tells if it got on.
  bool advance(Outbox& outbox, size_t ready);

  bool finished() const { return message_.finished; }
  /// Whether it waits for the GPU, which wakes nobody.
  bool busy() const { return direct_ ? direct_->busy() : copies_.busy(); }
  /// The bytes that it no longer needs.
  size_t released() const {
    return finished() ? message_.size : std::max(written_, copies_.done());
  }

 private:
  /// Each gives way only to a later one.
  enum class Way : uint8_t { Lend, Write, Stage };

  bool lend(Outbox& outbox);
  bool write(Outbox& outbox, size_t ready);
  bool stage(Outbox& outbox, size_t ready);

  cuda::Gpu& gpu_;
  const char* data_;
  Outgoing message_;
  Way way_ = Way::Lend;
  std::string ticket_;
  std::unique_ptr<DirectSender> direct_;
  size_t written_ = 0;  // By a NIC, in whole pieces. Staging may yet need all the rest.
  std::optional<Ring> ring_;
  cuda::Progress copies_;
};

}  // namespace regloo::gpu
