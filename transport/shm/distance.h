#pragma once

#include <atomic>
#include <cstdint>

namespace regloo::shm {

/// Learns whether a peer runs on a core that shares no cache with this one. Between two such cores
/// of an AMD processor, data goes over twice as fast through memory as from cache to cache. The
/// kernel cannot be asked: a virtual machine's cores wander, and all claim to share one cache.
class Distance {
 public:
  bool isFar() const { return evidence_ > 2 * kWeightOfFar; }

  /// Loads a counter that only the peer writes. If it has moved on from `last`, it has just come
  /// from the peer's cache, and the time that this took is taken note of.
  uint32_t load(const std::atomic<uint32_t>& counter, uint32_t last);
  /// An interrupt may make one load slow, and a prefetch makes up to half of them quick.
  void note(bool far);

 private:
  static constexpr int kWeightOfFar = 3;
  static constexpr int kMostEvidence = 24;

  int evidence_ = 0;
};

}  // namespace regloo::shm
