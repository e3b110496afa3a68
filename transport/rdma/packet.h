#pragma once

#include <cstddef>
#include <cstdint>

namespace regloo::rdma {

/// Covers packets and the side channel's notes. Raise it when either changes.
constexpr uint32_t kVersion = 2;

struct PacketHeader {
  enum Kind : uint32_t { kData, kCredit, kProbe };

  uint64_t token;     ///< The receiver's random name for the link.
  uint64_t consumed;  ///< The cost of all that the sender has read. A total survives reordering.
  uint32_t sequence;  ///< Of data. For a probe, its rail.
  Kind kind;
};
// With a frame's header it fills a cache line, so that payloads are aligned.
static_assert(sizeof(PacketHeader) == 24);

/// A data packet costs its payload and this much of its link's window.
constexpr size_t kPacketCost = 256;

}  // namespace regloo::rdma
