#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/aligned_buffer.h"
#include "common/list.h"
#include "gloo/transport/link.h"
#include "os/shared_memory.h"

namespace regloo::shm {

/// The slots in which a device puts large bodies for all its peers to read. There is one pool
/// however many peers there are, and a body for several peers is written once.
class Pool {
 public:
  static constexpr size_t kSlotBytes = size_t{128} << 10;
  static constexpr uint32_t kSlots = 24;
  static constexpr size_t kStride = kSlotBytes + kCacheLine;
  static constexpr size_t kBytes = kSlots * kStride;

  /// A body lies in its slot as it lay in its cache lines. Ranks' buffers tend to be aligned alike,
  /// and then neither the copy nor the reduction straddles lines.
  static uint8_t skewOf(const char* body) { return reinterpret_cast<uintptr_t>(body) % kCacheLine; }
  static size_t offsetOf(uint32_t slot, uint8_t skew) { return slot * kStride + skew % kCacheLine; }

  /// Writes a body to a slot of any pool: to memory for a far core, and else to the cache.
  static void fill(char* pool, uint32_t slot, gloo::transport::ByteSpan body, bool forFarCore);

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
  std::optional<uint32_t> store(gloo::transport::ByteSpan body, uint64_t bodyId,
                                bool forFarCore = false);
  void release(uint32_t slot);
  const char* data() const { return memory_.data(); }

  /// Whether one more slot may be lent. A borrower need never give it back, so some stay here.
  bool beginLoan() {
    const bool spare = loans_ < kSlots / 2;
    loans_ += spare ? 1 : 0;
    return spare;
  }
  void endLoan(uint32_t slot) {
    loans_--;
    release(slot);
  }

 private:
  struct Slot {
    uint64_t bodyId = 0;
    size_t size = 0;
    uint8_t skew = 0;
    uint32_t holds = 0;
  };

  Descriptor segment_;
  Mapping memory_;
  std::array<Slot, kSlots> slots_;
  std::vector<uint32_t> free_;  // A stack, so that few slots stay in use and in cache.
  uint32_t loans_ = 0;
  List<Holder> holders_;
};

}  // namespace regloo::shm
