#include "cuda/pool.h"

namespace regloo::cuda {
namespace {

constexpr size_t kLastRoomBytes = Pool::kBytes - Pool::kRoundBytes;
constexpr std::chrono::milliseconds kFirstPatience{100};
constexpr int kMostDoublings = 4;
constexpr ptrdiff_t kOverflowBytes = ptrdiff_t{64} << 20;

}  // namespace

std::shared_ptr<Pool> Pool::of(const Gpu& gpu) {
  static auto& pools = *new std::map<const Gpu*, std::weak_ptr<Pool>>;
  static std::mutex mutex;
  const std::lock_guard guard(mutex);
  std::shared_ptr<Pool> pool = pools[&gpu].lock();
  if (!pool || pool->retired()) {
    try {
      pools[&gpu] = pool = std::shared_ptr<Pool>(new Pool(Region::make(gpu, kBytes)));
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }
  return pool;
}

Pool::Pool(std::shared_ptr<const Region> region)
    : region_(std::move(region)), takenAt_(Clock::now()) {
  arena_.add(region_->data(), kBytes);
}

Arena::Block Pool::take(size_t size, size_t spare) {
  Arena::Block block = arena_.take(size, spare);
  if (retired_) {  // Only now, as that comes before the block in doubt is given back.
    return {};
  }
  if (block) {
    takenAt_ = Clock::now();
  }
  return block;
}

Arena::Block Pool::takeCopy(size_t wanted, bool needy) {
  constexpr size_t kLeast = kLeastLentBytes;
  for (size_t size = wanted; size >= std::min(wanted, kLeast); size = size / 2 / kLeast * kLeast) {
    if (Arena::Block block = take(size, kLastRoomBytes); block || !needy) {
      return block;
    }
  }
  return take(std::min(wanted, kLeast), 0);
}

Arena::Block Pool::takeScratch(size_t size) {
  Arena::Block block = take(size, 2 * kLastRoomBytes);
  if (block) {
    overflows_ = 0;
    allowance_ = 0;
  }
  return block;
}

bool Pool::overflows(size_t size) {
  if (allowance_ <= 0) {
    if (!stalled(kFirstPatience * (1 << std::min<int>(overflows_, kMostDoublings)))) {
      return false;
    }
    overflows_++;
    takenAt_ = Clock::now();
    allowance_ = kOverflowBytes;
  }
  allowance_ -= static_cast<ptrdiff_t>(size);
  return true;
}

}  // namespace regloo::cuda
