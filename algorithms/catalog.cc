#include "algorithms/catalog.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "common/errors.h"
#include "common/text.h"

namespace regloo {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;

std::span<const gloo::AlgorithmKind> algorithmsOf(gloo::CollectiveKind collective) {
  static constexpr std::array kAllreduce{
      Ring, HalvingDoubling, RecursiveDoubling, Bcube, OneShot, TwoShot, Tree, Hierarchical};
  static constexpr std::array kReduce{Ring, HalvingDoubling, Bcube, TwoShot, Direct,
                                      Tree, Hierarchical};
  static constexpr std::array kBroadcast{Ring, HalvingDoubling, Direct, Tree, Hierarchical};
  static constexpr std::array kReduceScatter{Ring, HalvingDoubling, Bcube, Direct, Hierarchical};
  static constexpr std::array kAllgather{Ring, HalvingDoubling, Direct, Hierarchical};
  static constexpr std::array kGatherOrScatter{Direct, Tree, Hierarchical};
  static constexpr std::array kAlltoall{Direct, Bruck};
  static constexpr std::array kPrivateCounts{Direct};
  static constexpr std::array kBarrier{RecursiveDoubling, Direct, Tree, Hierarchical};
  switch (collective) {
    case Allreduce: return kAllreduce;
    case Reduce: return kReduce;
    case Broadcast: return kBroadcast;
    case ReduceScatter:
    case ReduceScatterv: return kReduceScatter;
    case Allgather:
    case Allgatherv: return kAllgather;
    case Gather:
    case Scatter: return kGatherOrScatter;
    case Alltoall: return kAlltoall;
    case Gatherv:
    case Alltoallv: return kPrivateCounts;
    case Barrier: return kBarrier;
  }
  return {};
}

void checkForcedAlgorithm(const gloo::Call& call) {
  const std::span<const gloo::AlgorithmKind> algorithms = algorithmsOf(call.collective);
  if (std::find(algorithms.begin(), algorithms.end(), call.algorithm) == algorithms.end()) {
    std::string message = std::string(gloo::toString(call.collective)) + " has no algorithm \"" +
                          gloo::toString(call.algorithm) + "\"; use one of auto";
    for (const gloo::AlgorithmKind algorithm : algorithms) {
      message += ", ";
      message += gloo::toString(algorithm);
    }
    throwBadArgument(message);
  }
  if (call.algorithm == Bcube && call.radix < 2) {
    throwBadArgument("the radix of bcube is " + std::to_string(call.radix) +
                     "; it must be at least 2");
  }
}

}  // namespace regloo

GLOO_NAMESPACE_BEGIN

namespace {

// In the order of their enumerations.
constexpr std::array kCollectiveNames{"allreduce", "reduce",    "reduce_scatter", "reduce_scatterv",
                                      "broadcast", "allgather", "allgatherv",     "gather",
                                      "gatherv",   "scatter",   "alltoall",       "alltoallv",
                                      "barrier"};
constexpr std::array kAlgorithmNames{"auto",
                                     "ring",
                                     "halving_doubling",
                                     "recursive_doubling",
                                     "bcube",
                                     "one_shot",
                                     "two_shot",
                                     "direct",
                                     "tree",
                                     "hierarchical",
                                     "bruck"};
static_assert(kCollectiveNames.size() == static_cast<size_t>(CollectiveKind::Barrier) + 1);
static_assert(kAlgorithmNames.size() == static_cast<size_t>(AlgorithmKind::Bruck) + 1);

}  // namespace

const char* toString(CollectiveKind collective) {
  const auto index = static_cast<size_t>(collective);
  return index < kCollectiveNames.size() ? kCollectiveNames[index] : "unknown";
}

const char* toString(AlgorithmKind algorithm) {
  const auto index = static_cast<size_t>(algorithm);
  return index < kAlgorithmNames.size() ? kAlgorithmNames[index] : "unknown";
}

std::vector<AlgorithmKind> algorithmsFor(CollectiveKind collective) {
  const std::span<const AlgorithmKind> algorithms = regloo::algorithmsOf(collective);
  return {algorithms.begin(), algorithms.end()};
}

AlgorithmKind parseAlgorithm(const std::string& name) {
  std::string spelling = regloo::lowerCase(name);
  std::ranges::replace(spelling, '-', '_');
  std::string allowed;
  for (size_t index = 0; index < kAlgorithmNames.size(); index++) {
    if (spelling == kAlgorithmNames[index]) {
      return static_cast<AlgorithmKind>(index);
    }
    allowed += index == 0 ? "" : ", ";
    allowed += kAlgorithmNames[index];
  }
  regloo::throwBadArgument("unknown algorithm \"" + name + "\"; use one of " + allowed);
}

GLOO_NAMESPACE_END
