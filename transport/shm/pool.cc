#include "transport/shm/pool.h"

#include <cstring>

#include "kernels/reduce.h"
#include "kernels/workers.h"

namespace regloo::shm {

Pool::Pool() : segment_(createSegment(kBytes)), memory_(segment_, kBytes) {
  for (uint32_t slot = kSlots; slot-- > 0;) {
    free_.push_back(slot);
  }
}

void Pool::fill(char* pool, uint32_t slot, gloo::transport::ByteSpan body, bool forFarCore) {
  char* const destination = pool + offsetOf(slot, skewOf(body.data));
  Workers::forEachRun(body.size, 1, [&](size_t first, size_t count) {
    if (forFarCore) {
      copyPastCache(destination + first, body.data + first, count);
    } else {
      std::memcpy(destination + first, body.data + first, count);
    }
  });
}

std::optional<uint32_t> Pool::store(gloo::transport::ByteSpan body, uint64_t bodyId,
                                    bool forFarCore) {
  const uint8_t skew = skewOf(body.data);
  for (uint32_t slot = 0; bodyId != 0 && slot < kSlots; slot++) {
    if (const Slot& stored = slots_[slot]; stored.bodyId == bodyId && stored.holds > 0 &&
                                           stored.size >= body.size && stored.skew == skew) {
      slots_[slot].holds++;
      return slot;
    }
  }
  if (free_.empty()) {
    holders_.forEach([](Holder& holder) { holder.reclaim(); });
    if (free_.empty()) {
      return std::nullopt;
    }
  }
  const uint32_t slot = free_.back();
  free_.pop_back();
  slots_[slot] = {bodyId, body.size, skew, 1};
  fill(memory_.data(), slot, body, forFarCore);
  return slot;
}

void Pool::release(uint32_t slot) {
  if (--slots_[slot].holds == 0) {
    free_.push_back(slot);
  }
}

}  // namespace regloo::shm
