#pragma once

#include <algorithm>

#include "transport/rdma/packet.h"

namespace regloo::rdma {

/// How much a stream lets its peer send ahead of what has been read. Where receives are rationed,
/// every packet costs a slot, and a link earns its share of them by using what it has.
class Window {
 public:
  Window(bool rationed, size_t rails, size_t packetBytes)
      : rationed_(rationed),
        slotCost_(packetBytes + kPacketCost),
        most_(rationed ? kMostSlots : kPacketsForRail * rails),
        slots_(rationed ? kFirstSlots : most_),
        limit_(slots_ * slotCost_) {}

  size_t costOf(size_t payloadBytes) const {
    return rationed_ ? slotCost_ : payloadBytes + kPacketCost;
  }
  size_t mostCost() const { return most_ * slotCost_; }
  /// For all that the peer ever sends. Both ends begin with the same.
  uint64_t limit() const { return limit_; }

  void noteRead(size_t payloadBytes) { read_ += costOf(payloadBytes); }
  bool isDue() const { return limit_ - read_ <= slots_ * slotCost_ / 4 * (rationed_ ? 2 : 3); }
  /// `receives` is the link's share of them now.
  void renew(size_t receives) {
    if (rationed_) {
      slots_ = std::clamp(receives - std::min(receives, kCreditSlots), size_t{1},
                          std::min(2 * slots_, most_));
    }
    limit_ = std::max(limit_, read_ + slots_ * slotCost_);
  }

 private:
  static constexpr size_t kPacketsForRail = 16;
  static constexpr size_t kFirstSlots = 3;
  static constexpr size_t kMostSlots = 32;
  // Packets that only bring credit need receives too, and come once in half a window.
  static constexpr size_t kCreditSlots = 2;

  bool rationed_;
  size_t slotCost_;
  size_t most_;
  size_t slots_;
  uint64_t limit_;
  uint64_t read_ = 0;
};

}  // namespace regloo::rdma
