#include "transport/rdma/pool.h"

#include <algorithm>
#include <bit>

#include "common/errors.h"
#include "gloo/common/logging.h"

namespace regloo::rdma {
namespace {

constexpr size_t kLeastBytes = size_t{32} << 10;
constexpr size_t kMostLargeSlots = 512;
constexpr size_t kMostSmallSlots = 256;
// The rest is for other devices of the process, for queues, and for the buffers of large messages.
constexpr size_t kShareDivisor = 4;

}  // namespace

Pool::Pool(const Shape& shape, size_t rails, const char* call, const Pin& pin) {
  // The rails before this one have taken a little, which must not halve its share.
  const size_t usual = PinnedShare::spare() / kShareDivisor / rails / 4 * (rails > 1 ? 7 : 4);
  const size_t wanted = std::clamp(std::bit_ceil(shape.wantedBytes), usual, 2 * usual);
  size_t bytes =
      std::bit_floor(std::clamp(wanted, kLeastBytes, kMostLargeSlots * shape.mostPacketBytes));
  for (;; bytes /= 2) {
    memory_ = mapPrivateMemory(bytes);
    const int error = pin(memory_.get(), bytes);
    if (error == 0) {
      break;
    }
    if (bytes == kLeastBytes) {
      throw gloo::IoException(
          gloo::MakeString(call, " failed: ", errnoText(error), ". ", explainPinFailure(bytes)));
    }
    GLOO_INFO(call, " refused ", bytes, " bytes (", errnoText(error), "); trying half");
  }
  share_ = PinnedShare(bytes, bytes);
  cut(bytes, shape);
}

void Pool::cut(size_t bytes, const Shape& shape) {
  packetBytes_ =
      std::max(kLeastPacketBytes, std::min(shape.mostPacketBytes, bytes / shape.leastLargeSlots));
  smallCount_ = std::min(kMostSmallSlots, bytes / 8 / kSmallBytes);
  firstSmall_ = (bytes - smallCount_ * kSmallBytes) / packetBytes_;
  receiveCount_ = (firstSmall_ + 1) * shape.receivingQuarters / 4;
  for (Slot slot = slotCount(); slot-- > receiveCount_;) {
    giveBack(slot);
  }
}

std::optional<Slot> Pool::extend(const Pin& pin) {
  const size_t bytes = kExtensionSlots * packetBytes_;
  Extension extension{PinnedShare(bytes), mapPrivateMemory(bytes)};
  extensions_.reserve(extensions_.size() + 1);
  if (extension.share.bytes() < bytes || pin(extension.memory.get(), bytes) != 0) {
    return std::nullopt;
  }
  extensions_.push_back(std::move(extension));
  return slotCount() + (extensions_.size() - 1) * kExtensionSlots;
}

char* Pool::data(Slot slot) const {
  if (slot >= slotCount()) {
    return extensions_[registrationOf(slot) - 1].memory.get() +
           (slot - slotCount()) % kExtensionSlots * packetBytes_;
  }
  const Slot large = std::min(slot, firstSmall_);
  return memory_.get() + large * packetBytes_ + (slot - large) * kSmallBytes;
}

std::optional<Slot> Pool::take(Size size, size_t held) {
  std::vector<Slot>& free = free_[size];
  if (!has(size, held)) {
    return std::nullopt;
  }
  const Slot slot = free.back();  // The latest used is the likeliest to be in the cache.
  free.pop_back();
  return slot;
}

}  // namespace regloo::rdma
