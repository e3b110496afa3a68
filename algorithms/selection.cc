#include "algorithms/selection.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "algorithms/catalog.h"
#include "algorithms/links.h"
#include "algorithms/plan.h"
#include "algorithms/segment_view.h"
#include "algorithms/segments.h"
#include "common/aligned_buffer.h"

namespace regloo {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;

namespace {

constexpr size_t kKiB = 1024;

struct Thresholds {
  /// The largest team in which everyone talks to everyone.
  int directSize;
  /// A one-shot allreduce wins while a rank receives at most this much. Twice that when
  /// oversubscribed, where each round costs a turn of the scheduler.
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
/// The most sources that one step combines to round less often. So many ranks round only once.
constexpr int kWidestStep = 16;
/// Up to here a one-shot allreduce adds less to the wire than the headers of a second round would.
constexpr size_t kTinyBytes = 128;
/// From here a block hides the latency of its message, and of its connection.
constexpr size_t kLargeBlockBytes = 128 * kKiB;
/// Up to here an all-to-all gains more from fewer messages than it loses by forwarding.
constexpr size_t kBruckBlockBytes = kKiB;
/// The least that is worth a rail.
constexpr size_t kRailBytes = 32 * kKiB;
/// The least that a chunk of a pipeline has for each rail: enough for the longest ring.
constexpr size_t kChunkBytes = kModestSize * kLargeBlockBytes;
/// A pipeline hides the local stages of all its chunks but one.
constexpr size_t kMostChunks = 8;
/// With this much for each level of its trees, a pipeline spends longer flowing than filling.
constexpr size_t kPipelineBytesPerLevel = 256 * kKiB;
/// Of a pipeline on hosts whose ranks do not all talk to each other.
constexpr int kFewRails = 8;
/// Runs shorter than this on average are packed, and batches keep slices from being thinner.
constexpr size_t kPackedRunBytes = 4 * kKiB;

/// A round on a GPU takes so long to start and to drain that segments must be far larger.
constexpr size_t kGpuSegmentBytes = 64 * kKiB * kKiB;

constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

const Thresholds& thresholdsFor(GroupShape shape) {
  return shape.sharedMemory ? kSharedMemory : kNetwork;
}

bool isSmall(GroupShape shape, size_t bytes) {
  return bytes <= thresholdsFor(shape).smallBytes;
}

bool allowsDirect(GroupShape shape) {
  return shape.size <= thresholdsFor(shape).directSize;
}

bool hasLargeBlocks(GroupShape shape, size_t bytes) {
  return bytes >= kLargeBlockBytes * shape.size;
}

bool hasTwoLevels(const Topology& topology) {
  return topology.hostCount() > 1 && topology.hostCount() < topology.size();
}

bool isSingleStep(gloo::AlgorithmKind algorithm) {
  return algorithm == Direct || algorithm == OneShot || algorithm == TwoShot;
}

bool staysOnGpu(const gloo::Call& call, const Topology& topology, size_t bytes) {
  return call.stream.isCuda() && bytes > hostPathBytes(topology);
}

/// Whether a modest number of ranks take turns on the cores of one host, and pay the kernel for
/// each message. A call then lasts as long as all its messages together, whatever its rounds.
bool paysForEachMessage(GroupShape shape) {
  return shape.oversubscribed && !shape.spansHosts && !shape.sharedMemory && !allowsDirect(shape) &&
         shape.size <= kModestSize;
}

struct Choice {
  gloo::AlgorithmKind algorithm;
  const char* reason;
  int radix = 2;
};

constexpr Choice kDirectAmongFew{Direct, "so few ranks can all exchange data in one round"};
constexpr const char* kFewestMessages = "the ranks share cores, so few messages matter most";
constexpr const char* kFewestRounds = "the data is small, so few rounds matter most";

/// Both send the fewest bytes. The ring keeps to one neighbour, but takes P - 1 rounds. Those cost
/// oversubscribed ranks turns of the scheduler, but a link between hosts loses more when its flow
/// changes.
Choice chooseForBandwidth(GroupShape shape, size_t bytes) {
  const bool affordsRounds = !shape.oversubscribed || shape.spansHosts;
  if (shape.size <= kModestSize && affordsRounds && hasLargeBlocks(shape, bytes)) {
    return {Ring, "each rank's share is large enough to hide the rounds of a ring"};
  }
  return {HalvingDoubling, "it sends the fewest bytes, in logarithmically many rounds"};
}

/// Whether the ranks' GPUs read each other's memory, and are few enough to do so all at once.
bool lendsGpuMemory(GroupShape shape) {
  return shape.memory != Memory::Host && shape.sharedMemory && allowsDirect(shape);
}

constexpr const char* kFewestTurns = "the ranks share a GPU, and this takes the fewest turns on it";

Choice chooseAllreduce(GroupShape shape, size_t bytes) {
  if (lendsGpuMemory(shape)) {
    return shape.memory == Memory::SharedGpu
               ? Choice{Tree, kFewestTurns, shape.size}
               : Choice{TwoShot, "each GPU can read its share straight from the others"};
  }
  if (shape.size == 2) {
    return !shape.sharedMemory && hasLargeBlocks(shape, bytes)
               ? Choice{TwoShot, "it sends no more than one round would, and sums half as much"}
               : Choice{OneShot, "between two ranks nothing sends less or takes fewer rounds"};
  }
  if (allowsDirect(shape)) {
    const size_t limit = thresholdsFor(shape).oneShotBytes * (shape.oversubscribed ? 2 : 1);
    return bytes <= limit && bytes * (shape.size - 1) <= limit
               ? Choice{OneShot, "the ranks are few and the data is small"}
               : Choice{TwoShot, "the ranks are few, but the data is too large to send to all"};
  }
  return isSmall(shape, bytes) ? Choice{RecursiveDoubling, kFewestRounds}
                               : chooseForBandwidth(shape, bytes);
}

Choice chooseRooted(gloo::CollectiveKind collective, GroupShape shape, size_t bytes) {
  if (lendsGpuMemory(shape) && shape.memory == Memory::SharedGpu) {
    return {Direct, kFewestTurns};
  }
  // Shared memory takes a broadcast once for all readers. A reduction at the root alone leaves the
  // other cores idle, which matters only if there are any.
  const bool rootCopes = shape.sharedMemory && (collective == Broadcast || shape.oversubscribed);
  if (shape.size <= 2 || (allowsDirect(shape) && (rootCopes || isSmall(shape, bytes)))) {
    return kDirectAmongFew;
  }
  if (collective == Broadcast && paysForEachMessage(shape)) {
    return {hasLargeBlocks(shape, bytes) ? Ring : Tree, kFewestMessages};
  }
  return isSmall(shape, bytes) ? Choice{Tree, kFewestRounds} : chooseForBandwidth(shape, bytes);
}

/// For collectives whose blocks go either straight to their rank or by way of others.
Choice chooseRoute(gloo::AlgorithmKind forwarding, GroupShape shape, bool largeBlocks) {
  if (shape.size <= kModestSize) {
    return kDirectAmongFew;
  }
  return largeBlocks ? Choice{Direct, "the blocks are too large to gain from being forwarded"}
                     : Choice{forwarding, "the blocks are small, so few messages matter most"};
}

Choice chooseFastest(gloo::CollectiveKind collective, GroupShape shape, size_t bytes) {
  switch (collective) {
    case Allreduce: return chooseAllreduce(shape, bytes);
    case Barrier:
      return allowsDirect(shape) ? kDirectAmongFew
                                 : Choice{RecursiveDoubling, "it takes the fewest rounds"};
    case Reduce:
    case Broadcast: return chooseRooted(collective, shape, bytes);
    case ReduceScatter:
    case Allgather: return allowsDirect(shape) ? kDirectAmongFew : chooseForBandwidth(shape, bytes);
    case ReduceScatterv:
    case Allgatherv:
      return allowsDirect(shape)
                 ? kDirectAmongFew
                 : Choice{HalvingDoubling, "each round of a ring would wait for the largest block"};
    case Gather:
    case Scatter: return chooseRoute(Tree, shape, hasLargeBlocks(shape, bytes));
    case Alltoall: {
      const bool largeBlocks = bytes > kBruckBlockBytes * shape.size;
      return !largeBlocks && paysForEachMessage(shape) ? Choice{Bruck, kFewestMessages}
                                                       : chooseRoute(Bruck, shape, largeBlocks);
    }
    case Gatherv:
    case Alltoallv: break;
  }
  return {Direct, "no rank knows all the counts"};
}

/// The fastest algorithm that keeps to the budget of links, or else the one that comes closest.
Choice chooseAffordable(gloo::CollectiveKind collective, GroupShape shape, size_t bytes) {
  static constexpr std::array kForSmall{RecursiveDoubling, Tree, Bruck, HalvingDoubling, Ring};
  static constexpr std::array kForLarge{HalvingDoubling, Bruck, Ring, Tree, RecursiveDoubling};
  const auto peers = [&](gloo::AlgorithmKind algorithm) {
    return mostPeers(collective, algorithm, shape.size);
  };
  Choice choice = chooseFastest(collective, shape, bytes);
  for (const gloo::AlgorithmKind leaner : isSmall(shape, bytes) ? kForSmall : kForLarge) {
    if (peers(choice.algorithm) > std::max(shape.linkBudget, peers(leaner)) &&
        hasAlgorithm(collective, leaner)) {
      choice = {leaner, "a faster one would open too many connections for `ulimit -n`"};
    }
  }
  return choice;
}

/// An algorithm that sums each element in one step.
Choice chooseSingleStep(gloo::CollectiveKind collective, GroupShape shape, size_t bytes) {
  constexpr const char* kReason = "it rounds a half type only once";
  const Choice fastest = chooseFastest(collective, shape, bytes);
  if (isSingleStep(fastest.algorithm)) {
    return fastest;
  }
  switch (collective) {
    case Allreduce:
      return fastest.algorithm == Tree ? Choice{Tree, fastest.reason, shape.size}
                                       : Choice{bytes <= kTinyBytes ? OneShot : TwoShot, kReason};
    case Reduce: return {isSmall(shape, bytes * (shape.size - 1)) ? Direct : TwoShot, kReason};
    default: return {Direct, kReason};
  }
}

/// The least radix that covers `size` ranks in so many rounds.
int radixFor(int size, int rounds) {
  for (int radix = 2;; radix++) {
    int width = size;
    for (int round = 0; round < rounds; round++) {
      width = divideRoundingUp(width, radix);
    }
    if (width == 1) {
      return radix;
    }
  }
}

/// For a reduction whose every step rounds: the fewest steps that the budget of links allows.
Choice chooseFewestSteps(gloo::CollectiveKind collective, GroupShape shape, size_t bytes) {
  if (shape.size <= kWidestStep && shape.size - 1 <= shape.linkBudget) {
    return chooseSingleStep(collective, shape, bytes);
  }
  constexpr const char* kReason = "it rounds a half type in only a few steps";
  for (int rounds = 2; radixFor(shape.size, rounds) > 2; rounds++) {
    const int radix = radixFor(shape.size, rounds);
    if (radix <= kWidestStep &&
        mostBcubePeers(collective, radix, rounds, shape.size) <= shape.linkBudget) {
      return {Bcube, kReason, radix};
    }
  }
  const Choice lean = chooseAffordable(collective, shape, bytes);
  return lean.algorithm == Ring ? Choice{HalvingDoubling, kReason} : lean;
}

/// Whether several ranks of an allreduce each finish the same sum.
bool repeatsSums(gloo::AlgorithmKind algorithm) {
  return algorithm == OneShot || algorithm == RecursiveDoubling;
}

/// Small calls gain nothing from it, and stay exact.
bool quantises(const gloo::Call& call, GroupShape shape, gloo::AlgorithmKind algorithm,
               size_t bytes) {
  return gloo::detail::isLossy(call.compression) && shape.spansHosts && !isSmall(shape, bytes) &&
         !repeatsSums(algorithm);
}

PartialSums choosePartialSums(const gloo::Call& call, const Topology& topology,
                              gloo::AlgorithmKind algorithm, bool quantises) {
  if (!reduces(call.collective) || isSingleStep(algorithm) || topology.size() <= 2) {
    return PartialSums::Plain;
  }
  // The hosts' sums must not be rounded, if so few ranks are to round once.
  if (roundsToHalf(call) && algorithm == Hierarchical && hasTwoLevels(topology) &&
      topology.size() <= kWidestStep) {
    return PartialSums::Wide;
  }
  if (call.op != gloo::Op::Avg && !quantises) {
    return PartialSums::Plain;
  }
  return gloo::detail::isInteger(call.type) ? PartialSums::Wide : PartialSums::Counted;
}

/// The largest segment whose wide sums fit scratch of this size, beside any that are not wide.
size_t wideSegmentLimit(const gloo::Call& call, size_t scratchBytes) {
  const size_t narrow = call.collective == Allreduce ? 0 : call.elementSize;
  return scratchBytes / (gloo::detail::wideSizeOf(call.type) + narrow) * call.elementSize;
}

/// Blocks too large to be packed need no scratch, and slicing them thinly would multiply the steps.
size_t hierarchicalAllgatherLimit(const gloo::Call& call, GroupShape shape, size_t bytes) {
  const bool mayPack = call.segmentBytes != 0 || shouldPack(bytes, shape.size);
  return mayPack ? kScratchBytes : std::max(kScratchBytes, kLargeBlockBytes * shape.size);
}

size_t segmentLimit(const gloo::Call& call, gloo::AlgorithmKind algorithm, GroupShape shape,
                    size_t bytes) {
  if (algorithm == Direct || algorithm == OneShot || shape.size == 1) {
    return kUnlimited;  // One round that streams, with no scratch.
  }
  if (algorithm == TwoShot && shape.spansHosts && !allowsDirect(shape)) {
    // The flows that share a link drift apart, and the last leaves it partly idle. Short segments
    // keep them together. A reduce has both its shots in flight at once.
    return kLargeBlockBytes * shape.size / (call.collective == Reduce ? 2 : 1);
  }
  const size_t inCache = thresholdsFor(shape).segmentBytesPerRank * shape.size;
  switch (call.collective) {
    case Allreduce:
      if (algorithm == Hierarchical && shape.memory == Memory::Host) {
        return inCache * kMostChunks / 2;  // Only the chunks under way need stay in cache.
      }
      if (algorithm == Ring && shape.spansHosts) {
        // A link idles after each round, which costs more than the cache saves.
        return 4 * inCache;
      }
      return algorithm == RecursiveDoubling && shape.size == 2 ? kUnlimited : inCache;
    case Broadcast: return algorithm == Tree || algorithm == Ring ? kUnlimited : inCache;
    case Allgather:
    case Allgatherv:
      return algorithm == Hierarchical ? hierarchicalAllgatherLimit(call, shape, bytes)
                                       : kUnlimited;
    default: return std::min(inCache, kScratchBytes);
  }
}

Choice chooseForGroup(const gloo::Call& call, const Topology& topology, GroupShape shape,
                      size_t bytes) {
  Choice flat = roundsToHalf(call) ? chooseFewestSteps(call.collective, shape, bytes)
                                   : chooseAffordable(call.collective, shape, bytes);
  if (!hasAlgorithm(call.collective, flat.algorithm)) {
    flat = chooseAffordable(call.collective, shape, bytes);
  }
  if (flat.algorithm == OneShot && quantises(call, shape, TwoShot, bytes)) {
    flat = {TwoShot, "each sum must be rounded on one rank"};
  }
  // These send each block over the network once at most, which no hierarchy improves on.
  const bool crossesOnce =
      flat.algorithm == Direct && (call.collective == Gather || call.collective == Scatter);
  // Every stage can fall back on a tree or a ring.
  const bool affordable = mostPeers(Gather, Tree, shape.size) <= GroupShape::stageBudget(topology);
  if (crossesOnce || !affordable || !hasAlgorithm(call.collective, Hierarchical)) {
    return flat;
  }
  if (hasTwoLevels(topology)) {
    return {Hierarchical, "ranks that share a host can share its network traffic"};
  }
  const size_t limit = segmentLimit(call, flat.algorithm, shape, bytes);
  return countBatches(call, topology, Hierarchical, limit, kPackedRunBytes) > 1
             ? Choice{Hierarchical, "a flat algorithm would slice so many blocks too thinly"}
             : flat;
}

/// A forced tree has the shape of a chosen one, as the fingerprint does not tell them apart.
Choice forcedChoice(const gloo::Call& call, GroupShape shape) {
  constexpr const char* kReason = "the call asks for it";
  if (call.algorithm == Tree && call.collective == Allreduce && lendsGpuMemory(shape)) {
    return {Tree, kReason, chooseFastest(Allreduce, shape, 0).radix};
  }
  return {call.algorithm, kReason, call.algorithm == Bcube ? call.radix : 2};
}

Plan choosePlan(const gloo::Call& call, const Topology& topology) {
  GroupShape shape{topology.size(), topology.sharedMemory() && topology.hostCount() == 1,
                   topology.oversubscribed(), topology.linkBudget(), topology.hostCount() > 1};
  if (hasPrivateCounts(call.collective)) {
    return {Direct, 1, chooseFastest(call.collective, shape, 0).reason};
  }
  const size_t bytes = totalCount(call, topology.size()) * call.elementSize;
  if (staysOnGpu(call, topology, bytes)) {
    shape.memory = topology.oneGpu() ? Memory::SharedGpu : Memory::OwnGpus;
  }
  const auto [algorithm, reason, radix] = call.algorithm == Auto
                                              ? chooseForGroup(call, topology, shape, bytes)
                                              : forcedChoice(call, shape);

  size_t limit = segmentLimit(call, algorithm, shape, bytes);
  if (const int rails = choosePipelineRails(call, topology);
      rails > 0 && algorithm == Hierarchical) {
    const size_t lines = kCacheLine * call.elementSize;  // Rails are never cut more coarsely.
    limit = std::max(kScratchBytes, kScratchBytes / lines * lines * rails);
  }
  if (shape.memory != Memory::Host) {
    // An allreduce needs no scratch, and a loan costs no more for being large.
    const bool whole = call.collective == Allreduce && lendsGpuMemory(shape);
    limit = std::max(limit, whole ? kUnlimited : kGpuSegmentBytes);
  }
  const bool lossy = quantises(call, shape, algorithm, bytes);
  Plan plan{.algorithm = algorithm,
            .segments = 1,
            .reason = reason,
            .radix = radix,
            .partialSums = choosePartialSums(call, topology, algorithm, lossy),
            .quantises = lossy};
  if (plan.partialSums == PartialSums::Wide) {
    const size_t scratchBytes = shape.memory == Memory::Host ? kScratchBytes : kGpuSegmentBytes;
    limit = std::min(limit, wideSegmentLimit(call, scratchBytes));
  }
  plan.batches = countBatches(call, topology, algorithm, limit, kPackedRunBytes);
  if (call.segmentBytes != 0) {
    limit = std::min(limit, call.segmentBytes);
  }
  plan.segments = countSegments(call, topology, plan, limit);
  return plan;
}

}  // namespace

Method choose(const SegmentView& view, gloo::CollectiveKind collective, GroupShape shape,
              size_t bytes) {
  const bool wide = view.plan.partialSums == PartialSums::Wide;
  const Choice choice = roundsToHalf(view.call) && reduces(collective) && !wide
                            ? chooseFewestSteps(collective, shape, bytes)
                            : chooseAffordable(collective, shape, bytes);
  if (view.plan.quantises && repeatsSums(choice.algorithm)) {
    return {choice.algorithm == OneShot ? TwoShot : HalvingDoubling};
  }
  // One shot sends all its bytes wide, and two shots only the first half.
  if (wide && choice.algorithm == OneShot && !isSmall(shape, bytes)) {
    return {TwoShot};
  }
  return {choice.algorithm, choice.radix};
}

// Copies to and from the host need no turn on a GPU, whereas a loan takes two for each rank that
// shares it. But the copies of many ranks wait for each other.
size_t hostPathBytes(const Topology& topology) {
  const size_t sharers = topology.oneGpu() ? topology.largestHost() : 1;
  return sharers > 1 ? std::min(768 * kKiB * sharers, 4096 * kKiB) : 512 * kKiB;
}

int chooseRails(const Topology& topology, size_t bytes) {
  return static_cast<int>(std::clamp<size_t>(bytes / kRailBytes, 1, topology.smallestHost()));
}

int chooseChunks(const gloo::Call& call, size_t railBytes) {
  const size_t most = call.stream.isCuda() ? 1 : kMostChunks;  // See kGpuSegmentBytes.
  return static_cast<int>(std::clamp<size_t>(railBytes / kChunkBytes, 1, most));
}

int choosePipelineRails(const gloo::Call& call, const Topology& topology) {
  if ((call.collective != Broadcast && call.collective != Reduce) || topology.hostCount() == 1) {
    return 0;
  }
  const size_t bytes = call.count * call.elementSize;
  const size_t levels = std::bit_width(static_cast<unsigned>(topology.hostCount() - 1));
  if (bytes < kPipelineBytesPerLevel * levels ||
      staysOnGpu(call, topology, bytes)) {  // See kGpuSegmentBytes.
    return 0;
  }
  int rails = chooseRails(topology, bytes);
  if (!pipelinesInStars(topology, topology.largestHost())) {
    // The root needs a link to each rail, and a rank of a reduce would need scratch for them all.
    const int most = call.collective == Broadcast ? kFewRails : 0;
    rails = std::min({rails, most, GroupShape::stageBudget(topology)});
  }
  return rails / 2 * 2;
}

bool pipelinesInStars(const Topology& topology, int hostSize) {
  const GroupShape host = GroupShape::withinHost(topology, hostSize);
  return allowsDirect(host) && hostSize <= host.linkBudget + 1;
}

bool shouldPack(size_t bytes, size_t runs) {
  return runs > 1 && bytes < kPackedRunBytes * runs;
}

Plan makePlan(const gloo::Call& call, const Topology& topology) {
  if (call.algorithm != Auto) {
    checkForcedAlgorithm(call);
  }
  const Plan plan = choosePlan(call, topology);
  checkLinks(call, topology, plan);
  return plan;
}

}  // namespace regloo
