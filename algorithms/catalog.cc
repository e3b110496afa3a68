#include "algorithms/catalog.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "common/errors.h"
#include "common/text.h"

namespace regloo {

using enum gloo::AlgorithmKind;

bool hasAlgorithm(gloo::CollectiveKind collective, gloo::AlgorithmKind algorithm) {
  return std::ranges::count(traitsOf(collective).algorithms, algorithm) > 0;
}

void checkForcedAlgorithm(const gloo::Call& call) {
  if (!hasAlgorithm(call.collective, call.algorithm)) {
    std::string message = std::string(gloo::toString(call.collective)) + " has no algorithm \"" +
                          gloo::toString(call.algorithm) + "\"; use one of auto";
    for (const gloo::AlgorithmKind algorithm : traitsOf(call.collective).algorithms) {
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
namespace regloo_api {

namespace {

// In the order of their enumeration.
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
static_assert(kAlgorithmNames.size() == static_cast<size_t>(AlgorithmKind::Bruck) + 1);

}  // namespace

const char* toString(CollectiveKind collective) {
  return regloo::isKnown(collective) ? regloo::traitsOf(collective).name : "unknown";
}

const char* toString(AlgorithmKind algorithm) {
  const auto index = static_cast<size_t>(algorithm);
  return index < kAlgorithmNames.size() ? kAlgorithmNames[index] : "unknown";
}

std::vector<AlgorithmKind> algorithmsFor(CollectiveKind collective) {
  const std::span<const AlgorithmKind> algorithms = regloo::traitsOf(collective).algorithms;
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

}  // namespace regloo_api
GLOO_NAMESPACE_END
