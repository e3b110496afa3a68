#include "engine/net/leases.h"

#include "engine/net/outbox.h"

namespace regloo {

Leases::~Leases() {
  dropRevoked();
}

// A peer that only reads finds out that the link has been closed. One that writes would be too
// late.
void Leases::dropRevoked() noexcept {
  for (const auto& [id, lease] : leases_) {
    lease.result.quarantine();
    if (lease.region) {
      lease.source.quarantine();  // A NIC does not find that out.
    }
    if (lease.copy) {
      lease.copy->quarantine();
    }
  }
  std::erase_if(leases_, [](const auto& entry) { return entry.second.holder == nullptr; });
}

uint64_t Leases::grant(heap::Span source, heap::Span result, Outbox& holder) {
  leases_.emplace(++latest_, Lease{std::move(source), std::move(result), &holder});
  return latest_;
}

uint64_t Leases::grant(RmaSpan source, std::unique_ptr<gloo::transport::Region> region,
                       Outbox& holder) {
  leases_.emplace(++latest_, Lease{std::move(source.shared),
                                   {},
                                   &holder,
                                   nullptr,
                                   std::move(source.allocation),
                                   std::move(region)});
  return latest_;
}

uint64_t Leases::grant(std::shared_ptr<const GpuCopy> copy) {
  leases_.emplace(++latest_, Lease{{}, {}, nullptr, std::move(copy)});
  return latest_;
}

void Leases::makePrivate(uint64_t id) noexcept {
  if (const auto lease = leases_.find(id); lease != leases_.end()) {
    lease->second.source.makePrivate();
    lease->second.result.makePrivate();
    if (!lease->second.source) {
      lease->second.region.reset();
    }
    lease->second.allocation.reset();
  }
}

void Leases::revoke(uint64_t id) noexcept {
  makePrivate(id);
  if (const auto lease = leases_.find(id); lease != leases_.end()) {
    lease->second.holder = nullptr;
  }
}

void Leases::onRelease(uint64_t id, bool used) {
  const auto lease = leases_.extract(id);
  if (lease && lease.mapped().holder != nullptr) {
    lease.mapped().holder->onRelease(id, used);
  }
}

}  // namespace regloo
