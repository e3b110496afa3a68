#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/list.h"
#include "gloo/transport/link.h"
#include "transport/shm/segment.h"

namespace regloo::shm {

/// The slots in which a device puts large bodies for all its peers to read. There is one pool
/// however many peers there are, and a body for several peers is written once.
class Pool {
 public:
  static constexpr size_t kSlotBytes = size_t{64} << 10;
  static constexpr uint32_t kSlots = 32;
  static constexpr size_t kBytes = kSlots * kSlotBytes;

  /// A link that holds slots until its peer has read them.
  class Holder {
   public:
    /// Releases the slots that the peer has finished with.
    virtual void reclaim() = 0;

   protected:
    ~Holder() = default;
  };

  Pool();

  const Descriptor& segment() const { return segment_; }
  void enrol(Hook<Holder>& holder) { holders_.pushBack(holder); }

  /// Takes a hold on a slot that contains `body`, unless all slots are in use.
  std::optional<uint32_t> store(gloo::transport::ByteSpan body, uint64_t bodyId);
  void release(uint32_t slot);

 private:
  struct Slot {
    uint64_t bodyId = 0;
    size_t size = 0;
    uint32_t holds = 0;
  };

  Descriptor segment_;
  Mapping memory_;
  std::array<Slot, kSlots> slots_;
  std::vector<uint32_t> free_;  // A stack, so that few slots stay in use and in cache.
  List<Holder> holders_;
};

}  // namespace regloo::shm
