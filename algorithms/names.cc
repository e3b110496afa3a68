#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "common/errors.h"
#include "gloo/call.h"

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

/// Unlike `std::tolower`, this does not depend on the locale.
char canonical(char letter) {
  if (letter >= 'A' && letter <= 'Z') {
    return static_cast<char>(letter - 'A' + 'a');
  }
  return letter == '-' ? '_' : letter;
}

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
  using enum AlgorithmKind;
  using enum CollectiveKind;
  switch (collective) {
    case Allreduce:
      return {Ring, HalvingDoubling, RecursiveDoubling, Bcube, OneShot, TwoShot,
              Tree, Hierarchical};
    case Reduce:
    case Broadcast: return {Ring, HalvingDoubling, Direct, Tree, Hierarchical};
    case ReduceScatter:
    case ReduceScatterv:
    case Allgather:
    case Allgatherv: return {Ring, HalvingDoubling, Direct, Hierarchical};
    case Gather:
    case Scatter: return {Direct, Tree, Hierarchical};
    case Alltoall: return {Direct, Bruck};
    case Gatherv:
    case Alltoallv: return {Direct};
    case Barrier: return {RecursiveDoubling, Direct, Tree, Hierarchical};
  }
  return {};
}

AlgorithmKind parseAlgorithm(const std::string& name) {
  std::string spelling = name;
  std::transform(name.begin(), name.end(), spelling.begin(), canonical);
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
