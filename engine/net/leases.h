#pragma once

#include <map>

#include "engine/net/rma/rma_memory.h"
#include "gloo/transport/link.h"
#include "os/shared_heap.h"

namespace regloo {

class Outbox;

/// A copy in GPU memory, for peers to read.
class GpuCopy {
 public:
  /// Keeps later calls off its memory, which a peer may yet read.
  virtual void quarantine() const noexcept = 0;

 protected:
  ~GpuCopy() = default;
};

/// The parts of this process's heap that one peer has been referred to, and has not yet released.
///
/// A peer may be stopped at any point and go on much later. So a call that ends first makes its
/// pages private, and the shared ones are kept as they are until the peer has done with them.
class Leases {
 public:
  Leases() = default;
  Leases(const Leases&) = delete;
  Leases& operator=(const Leases&) = delete;
  ~Leases();

  /// The peer may read `source` and write to `result`. `holder` will hear of their release.
  uint64_t grant(heap::Span source, heap::Span result, Outbox& holder);
  /// The peer's NIC may read the region, which lies in `source`.
  uint64_t grant(RmaSpan source, std::unique_ptr<gloo::transport::Region> region, Outbox& holder);
  /// Keeps a copy until its release, which nobody waits for.
  uint64_t grant(std::shared_ptr<const GpuCopy> copy);
  /// Cuts this process's buffers off from the peer.
  void makePrivate(uint64_t id) noexcept;
  /// The same, for a holder that wants to hear no more.
  void revoke(uint64_t id) noexcept;
  /// For one that the peer is known not to use.
  void withdraw(uint64_t id) { leases_.erase(id); }
  void onRelease(uint64_t id, bool used);
  /// For when the link has been closed, so that no release can come.
  void dropRevoked() noexcept;

 private:
  struct Lease {
    heap::Span source;
    heap::Span result;
    Outbox* holder;
    std::shared_ptr<const GpuCopy> copy{};
    std::shared_ptr<Pinnable> allocation{};
    std::unique_ptr<gloo::transport::Region> region{};
  };

  std::map<uint64_t, Lease> leases_;
  uint64_t latest_ = 0;
};

}  // namespace regloo
