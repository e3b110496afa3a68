#include "transport/shm/distance.h"

#if defined(__x86_64__)
#include <x86intrin.h>
#endif

#include <algorithm>

namespace regloo::shm {
namespace {

#if defined(__x86_64__)
// On an EPYC, a line takes 50 to 100 ticks within a core complex, and 320 to 370 from another.
constexpr int64_t kFarTicks = 200;

int64_t ticks() {
  _mm_lfence();
  const auto now = static_cast<int64_t>(__rdtsc());
  _mm_lfence();
  return now;
}
#endif

}  // namespace

uint32_t Distance::load(const std::atomic<uint32_t>& counter, [[maybe_unused]] uint32_t last) {
#if defined(__x86_64__)
  if (__builtin_cpu_is("amd")) {
    const int64_t before = ticks();
    const uint32_t value = counter.load(std::memory_order_acquire);
    const int64_t after = ticks();
    if (value != last) {
      const int64_t overhead = ticks() - after;
      note(after - before - overhead > kFarTicks);
    }
    return value;
  }
#endif
  return counter.load(std::memory_order_acquire);
}

void Distance::note(bool far) {
  evidence_ = std::clamp(evidence_ + (far ? kWeightOfFar : -1), 0, kMostEvidence);
}

}  // namespace regloo::shm
