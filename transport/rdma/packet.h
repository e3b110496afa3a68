#pragma once

#include <cstddef>
#include <cstdint>

namespace regloo::rdma {

/// Covers packets and the side channel's notes. Raise it when either changes.
constexpr uint32_t kVersion = 3;

struct PacketHeader {
  enum Kind : uint32_t { kData, kCredit, kProbe };

  uint64_t token;     ///< The receiver's random name for the link.
  uint64_t limit;     ///< What all the receiver's packets may cost. A total survives reordering.
  uint32_t sequence;  ///< Of data. For a probe, its rail.
  Kind kind;
};
// With a frame's header it fills a cache line, so that payloads are aligned.
static_assert(sizeof(PacketHeader) == 24);

/// A data packet costs this much, and its payload or a whole slot.
constexpr size_t kPacketCost = 256;

}  // namespace regloo::rdma
