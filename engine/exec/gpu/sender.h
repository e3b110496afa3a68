#pragma once

#include "engine/exec/gpu/direct.h"
#include "engine/exec/gpu/lending.h"
#include "engine/exec/gpu/ring.h"

namespace regloo::gpu {

/// Sends one message from GPU memory. It lends the memory to a receiver on this host, has a NIC
/// write it if one can, and otherwise stages it.
class Sender {
 public:
  /// `residual` is on the GPU.
  Sender(Resources& resources, Lending& source, Packing packing, float* residual);

  /// Does what it can with the first `ready` bytes, and tells if it got on.
  bool advance(Outbox& outbox, size_t ready);

  bool finished() const { return message_.finished; }
  /// Whether it waits for the GPU or for memory, which wake nobody.
  bool busy() const { return polls_ || (direct_ ? direct_->busy() : copies_.busy()); }
  /// The bytes that it no longer needs.
  size_t released() const {
    return finished() ? message_.size : std::max({loan_.lent(), written_, copies_.done()});
  }

 private:
  /// Each gives way only to a later one.
  enum class Way : uint8_t { Lend, Write, Stage };

  bool lend(Outbox& outbox, size_t ready);
  bool write(Outbox& outbox, size_t ready);
  bool stage(Outbox& outbox, size_t ready);
  GpuJob copyToRing(size_t from, size_t end) const;

  Resources& resources_;
  const char* data_;
  float* residual_;
  Outgoing message_;
  Way way_ = Way::Lend;
  bool polls_ = false;
  Loan loan_;
  std::unique_ptr<DirectSender> direct_;
  size_t written_ = 0;  // By a NIC, in whole pieces. Staging may yet need all the rest.
  std::optional<Ring> ring_;
  cuda::Progress copies_;
};

}  // namespace regloo::gpu
