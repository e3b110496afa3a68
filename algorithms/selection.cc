#include "algorithms/selection.h"

#include <algorithm>
#include <limits>

#include "algorithms/catalog.h"
#include "algorithms/pass.h"
#include "algorithms/plan.h"

namespace regloo {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;

namespace {

constexpr size_t kKiB = 1024;

struct Thresholds {
  /// The largest team in which everyone talks to everyone.
  int directSize;
  /// A one-shot allreduce wins while a rank receives at most this much. Twice that when crowded,
  /// where each round costs a turn of the scheduler.
  size_t oneShotBytes;
  /// Up to here latency rules, and sending the whole vector in each of log P rounds wins.
  size_t smallBytes;
  /// A segment of a multi-round algorithm has this much for each rank, to stay in cache.
  size_t segmentBytesPerRank;
};

constexpr Thresholds kSharedMemory{.directSize = 16,
                                   .oneShotBytes = 32 * kKiB,
                                   .smallBytes = 8 * kKiB,
                                   .segmentBytesPerRank = 256 * kKiB};
constexpr Thresholds kNetwork{.directSize = 3,
                              .oneShotBytes = 128 * kKiB,
                              .smallBytes = 32 * kKiB,
                              .segmentBytesPerRank = 1024 * kKiB};

/// Up to this size, a ring's P rounds and a root's P - 1 peers are affordable.
constexpr int kModestSize = 16;
/// From here a block hides the latency of its message, and of its connection.
constexpr size_t kLargeBlockBytes = 128 * kKiB;
/// Up to here an all-to-all gains more from fewer messages than it loses by forwarding.
constexpr size_t kBruckBlockBytes = kKiB;
/// The least that is worth a rail.
constexpr size_t kRailBytes = 32 * kKiB;
/// Runs shorter than this on average are packed.
constexpr size_t kPackedRunBytes = 4 * kKiB;

constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

const Thresholds& thresholdsFor(Fabric fabric) {
  return fabric.sharedMemory ? kSharedMemory : kNetwork;
}

bool isSmall(Fabric fabric, size_t bytes) {
  return bytes <= thresholdsFor(fabric).smallBytes;
}

bool allowsDirect(Fabric fabric) {
  return fabric.size <= thresholdsFor(fabric).directSize;
}

bool hasLargeBlocks(Fabric fabric, size_t bytes) {
  return bytes >= kLargeBlockBytes * fabric.size;
}

/// Both send the fewest bytes. The ring keeps to one neighbour, but takes P - 1 rounds.
gloo::AlgorithmKind chooseForBandwidth(Fabric fabric, size_t bytes) {
  const bool ring = fabric.size <= kModestSize && !fabric.crowded && hasLargeBlocks(fabric, bytes);
  return ring ? Ring : HalvingDoubling;
}

gloo::AlgorithmKind chooseAllreduce(Fabric fabric, size_t bytes) {
  if (fabric.size == 2) {
    return OneShot;  // It moves no more bytes than any other, and never waits for a second round.
  }
  if (allowsDirect(fabric)) {
    const size_t limit = thresholdsFor(fabric).oneShotBytes * (fabric.crowded ? 2 : 1);
    return bytes <= limit && bytes * (fabric.size - 1) <= limit ? OneShot : TwoShot;
  }
  return isSmall(fabric, bytes) ? RecursiveDoubling : chooseForBandwidth(fabric, bytes);
}

gloo::AlgorithmKind chooseRooted(gloo::CollectiveKind collective, Fabric fabric, size_t bytes) {
  // Shared memory takes a broadcast once for all readers. A reduction at the root alone leaves the
  // other cores idle, which matters only if there are any.
  const bool rootCopes = fabric.sharedMemory && (collective == Broadcast || fabric.crowded);
  if (fabric.size <= 2 || (allowsDirect(fabric) && (rootCopes || isSmall(fabric, bytes)))) {
    return Direct;
  }
  return isSmall(fabric, bytes) ? Tree : chooseForBandwidth(fabric, bytes);
}

gloo::AlgorithmKind chooseForGroup(const gloo::Call& call, const Topology& topology, Fabric fabric,
                                   size_t bytes) {
  const gloo::AlgorithmKind flat = choose(call.collective, fabric, bytes);
  const bool twoLevels = topology.hostCount() > 1 && topology.hostCount() < topology.size();
  // These send each block over the network once at most, which no hierarchy improves on.
  const bool crossesOnce =
      flat == Direct && (call.collective == Gather || call.collective == Scatter);
  return twoLevels && !crossesOnce && call.collective != Alltoall ? Hierarchical : flat;
}

size_t segmentLimit(gloo::CollectiveKind collective, gloo::AlgorithmKind algorithm, Fabric fabric) {
  if (algorithm == Direct || algorithm == OneShot || fabric.size == 1) {
    return kUnlimited;  // One round that streams, with no scratch.
  }
  const size_t inCache = thresholdsFor(fabric).segmentBytesPerRank * fabric.size;
  switch (collective) {
    case Allreduce:
      return algorithm == RecursiveDoubling && fabric.size == 2 ? kUnlimited : inCache;
    case Broadcast: return algorithm == Tree || algorithm == Ring ? kUnlimited : inCache;
    case Allgather:
    case Allgatherv: return algorithm == Hierarchical ? kScratchBytes : kUnlimited;
    default: return std::min(inCache, kScratchBytes);
  }
}

/// Enough segments that none has more than `limit` elements, or else one element of each block.
size_t countSegments(const gloo::Call& call, int size, size_t total, size_t limit) {
  const int blocks = hasBlocks(call.collective) ? size : 1;
  size_t longest = 0;
  for (int rank = 0; rank < blocks; rank++) {
    longest = std::max(longest, blockCount(call, rank));
  }
  // Slices are rounded, so the first guess can fall short.
  for (size_t segments = divideRoundingUp(total, limit); segments < longest;
       segments += segments / 16 + 1) {
    size_t largest = 0;
    for (int rank = 0; rank < blocks; rank++) {
      const Blocks slices({0, blockCount(call, rank)}, segments, call.elementSize);
      largest += std::max(slices[0].count(), slices[segments - 1].count());
    }
    if (largest <= limit) {
      return segments;
    }
  }
  return longest;
}

}  // namespace

gloo::AlgorithmKind choose(gloo::CollectiveKind collective, Fabric fabric, size_t bytes) {
  switch (collective) {
    case Allreduce: return chooseAllreduce(fabric, bytes);
    case Barrier: return allowsDirect(fabric) ? Direct : RecursiveDoubling;
    case Reduce:
    case Broadcast: return chooseRooted(collective, fabric, bytes);
    case ReduceScatter:
    case Allgather: return allowsDirect(fabric) ? Direct : chooseForBandwidth(fabric, bytes);
    // Each round of a ring would take as long as the largest block.
    case ReduceScatterv:
    case Allgatherv: return allowsDirect(fabric) ? Direct : HalvingDoubling;
    case Gather:
    case Scatter:
      return fabric.size <= kModestSize || hasLargeBlocks(fabric, bytes) ? Direct : Tree;
    case Alltoall:
      return fabric.size > kModestSize && bytes <= kBruckBlockBytes * fabric.size ? Bruck : Direct;
    case Gatherv:
    case Alltoallv: break;
  }
  return Direct;
}

int chooseRails(const Topology& topology, size_t bytes) {
  size_t rails = std::max<size_t>(bytes / kRailBytes, 1);
  for (int host = 0; host < topology.hostCount() && rails > 1; host++) {
    rails = std::min(rails, topology.ranksOf(host).size());
  }
  return static_cast<int>(rails);
}

bool shouldPack(size_t bytes, size_t runs) {
  return runs > 1 && bytes < kPackedRunBytes * runs;
}

Plan makePlan(const gloo::Call& call, const Topology& topology) {
  if (call.algorithm != Auto) {
    checkForcedAlgorithm(call);
  }
  if (call.collective == Gatherv || call.collective == Alltoallv) {
    return {Direct, 1};  // No rank knows enough to choose anything else.
  }
  const Fabric fabric{topology.size(), topology.sharedMemory() && topology.hostCount() == 1,
                      topology.crowded()};
  const size_t total = totalCount(call, topology.size());
  const size_t bytes = total * call.elementSize;
  const gloo::AlgorithmKind algorithm =
      call.algorithm == Auto ? chooseForGroup(call, topology, fabric, bytes) : call.algorithm;

  size_t limit = segmentLimit(call.collective, algorithm, fabric);
  if (call.segmentBytes != 0) {
    limit = std::min(limit, call.segmentBytes);
  }
  if (bytes <= limit) {
    return {algorithm, 1};
  }
  const size_t elements = std::max<size_t>(limit / call.elementSize, 1);
  return {algorithm, countSegments(call, topology.size(), total, elements)};
}

}  // namespace regloo
