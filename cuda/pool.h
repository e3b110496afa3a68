#pragma once

#include "common/deadline.h"
#include "cuda/arena.h"
#include "cuda/region.h"

namespace regloo::cuda {

/// All the memory that a process's calls use on one GPU: scratch, and copies for other processes to
/// read. The contexts that use it keep it, and any thread may use it.
class Pool {
 public:
  static constexpr size_t kBytes = size_t{160} << 20;
  /// The copies of one round take no more. The rest is the last room.
  static constexpr size_t kRoundBytes = size_t{128} << 20;

  /// Makes it if need be. Null if the GPU has no room.
  static std::shared_ptr<Pool> of(const Gpu& gpu);

  const std::shared_ptr<const Region>& region() const { return region_; }

  // These give null if there is no room now.
  /// Up to `wanted` bytes. The last room is handed out only in the smallest pieces, and only to
  /// those that are `needy`, so that every transfer can get on.
  Arena::Block takeCopy(size_t wanted, bool needy);
  Arena::Block takeScratch(size_t size);

  /// Whether nothing has been handed out for a while. Those that hold the memory may then be
  /// waiting for ranks that wait for the asker, which should use the host's.
  bool stalled(Clock::duration patience) const { return Clock::now() - takenAt_.load() > patience; }
  /// The same for scratch. As each answer pins memory, a stall allows only so much, and the
  /// next one takes longer.
  bool overflows(size_t size);

  /// For when a process that is out of reach may still read a part. Later calls get another pool.
  void retire() { retired_ = true; }
  bool retired() const { return retired_; }

 private:
  explicit Pool(std::shared_ptr<const Region> region);
  Arena::Block take(size_t size, size_t spare);

  const std::shared_ptr<const Region> region_;
  Arena arena_;
  std::atomic<Clock::time_point> takenAt_;
  std::atomic<int> overflows_ = 0;
  std::atomic<ptrdiff_t> allowance_ = 0;
  std::atomic<bool> retired_ = false;
};

}  // namespace regloo::cuda
