#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "os/mapped_memory.h"
#include "transport/rdma/pinning.h"

namespace regloo::rdma {

using Slot = uint32_t;

/// All the memory that one NIC sends from and receives into, for any number of peers: one
/// registration, cut into slots. The first `receiveCount` slots are for receiving.
class Pool {
 public:
  enum Size : uint8_t { kSmall, kLarge };
  static constexpr size_t kSmallBytes = 256;
  static constexpr size_t kLeastPacketBytes = 1024;

  /// Registers memory. Returns 0, or an errno value.
  using Pin = std::function<int(char* data, size_t size)>;

  struct Shape {
    size_t mostPacketBytes;
    size_t leastLargeSlots = 32;  ///< Packets are made smaller to have so many.
    size_t receivingQuarters = 2;
    /// What keeps the NIC busy, if that is known. It may take twice the usual share for that.
    size_t wantedBytes = 0;
  };

  /// Takes its share of the budget as one of `rails`, and less while `pin` refuses. Throws an
  /// IoException, which names `call`, if even the least cannot be pinned.
  Pool(const Shape& shape, size_t rails, const char* call, const Pin& pin);

  /// Of a large slot, and of each for receiving.
  size_t packetBytes() const { return packetBytes_; }
  Slot receiveCount() const { return receiveCount_; }
  Slot slotCount() const { return firstSmall_ + smallCount_; }
  bool isForReceiving(Slot slot) const { return slot < receiveCount_ || slot >= slotCount(); }
  char* data(Slot slot) const;
  Size sizeOf(Slot slot) const { return slot >= firstSmall_ ? kSmall : kLarge; }

  /// A slot to send from, for a taker who has `held` of that size. Nobody gets more than remain,
  /// so that a peer that has stopped cannot tie them all up.
  std::optional<Slot> take(Size size, size_t held);
  bool has(Size size, size_t held) const { return free_[size].size() > held; }
  void giveBack(Slot slot) { free_[sizeOf(slot)].push_back(slot); }

  static constexpr Slot kExtensionSlots = 8;
  /// Adds so many slots for receiving, in a registration of their own. They are numbered from
  /// `slotCount` on. Returns the first, or nothing if the budget or `pin` refuses.
  std::optional<Slot> extend(const Pin& pin);
  /// 0 for the pool's own registration, and from 1 on for those of its extensions.
  size_t registrationOf(Slot slot) const {
    return slot < slotCount() ? 0 : 1 + (slot - slotCount()) / kExtensionSlots;
  }

 private:
  struct Extension {
    PinnedShare share;
    MappedMemory memory;
  };

  void cut(size_t bytes, const Shape& shape);

  PinnedShare share_;
  MappedMemory memory_;
  std::vector<Extension> extensions_;
  size_t packetBytes_ = 0;
  Slot receiveCount_ = 0;
  Slot firstSmall_ = 0;
  Slot smallCount_ = 0;
  std::array<std::vector<Slot>, 2> free_;
};

}  // namespace regloo::rdma
