#pragma once

#include <array>
#include <span>

#include "gloo/call.h"
#include "gloo/short_names.h"

namespace regloo {

/// What sets one collective apart from the others.
struct CollectiveTraits {
  enum Data : uint8_t {
    kNoData,
    kVector,         ///< Each rank has the same elements.
    kEqualBlocks,    ///< The larger buffer has a block of `count` for each rank.
    kSharedCounts,   ///< The same with `counts`, which all ranks know.
    kPrivateCounts,  ///< The same, but a rank knows only the counts that concern it.
  };
  enum Flag : uint8_t { kRooted = 1, kReduces = 2 };

  const char* name = nullptr;  ///< Null for a value that is no collective.
  Data data = kNoData;
  int flags = 0;
  std::span<const gloo::AlgorithmKind> algorithms{};
};

template <gloo::AlgorithmKind... kinds>
inline constexpr std::array kAlgorithms{kinds...};

/// The table of collectives. It is a switch, so that a missing row does not compile.
constexpr CollectiveTraits traitsOf(gloo::CollectiveKind collective) {
  using enum gloo::AlgorithmKind;
  using enum gloo::CollectiveKind;
  using enum CollectiveTraits::Data;
  using enum CollectiveTraits::Flag;
  constexpr auto& kReduceScatter = kAlgorithms<Ring, HalvingDoubling, Bcube, Direct, Hierarchical>;
  constexpr auto& kAllgather = kAlgorithms<Ring, HalvingDoubling, Direct, Hierarchical>;
  constexpr auto& kGatherOrScatter = kAlgorithms<Direct, Tree, Hierarchical>;
  switch (collective) {
    case Allreduce:
      return {"allreduce", kVector, kReduces,
              kAlgorithms<Ring, HalvingDoubling, RecursiveDoubling, Bcube, OneShot, TwoShot, Tree,
                          Hierarchical>};
    case Reduce:
      return {"reduce", kVector, kReduces | kRooted,
              kAlgorithms<Ring, HalvingDoubling, Bcube, TwoShot, Direct, Tree, Hierarchical>};
    case ReduceScatter: return {"reduce_scatter", kEqualBlocks, kReduces, kReduceScatter};
    case ReduceScatterv: return {"reduce_scatterv", kSharedCounts, kReduces, kReduceScatter};
    case Broadcast:
      return {"broadcast", kVector, kRooted,
              kAlgorithms<Ring, HalvingDoubling, Direct, Tree, Hierarchical>};
    case Allgather: return {"allgather", kEqualBlocks, 0, kAllgather};
    case Allgatherv: return {"allgatherv", kSharedCounts, 0, kAllgather};
    case Gather: return {"gather", kEqualBlocks, kRooted, kGatherOrScatter};
    case Gatherv: return {"gatherv", kPrivateCounts, kRooted, kAlgorithms<Direct>};
    case Scatter: return {"scatter", kEqualBlocks, kRooted, kGatherOrScatter};
    case Alltoall: return {"alltoall", kEqualBlocks, 0, kAlgorithms<Direct, Bruck>};
    case Alltoallv: return {"alltoallv", kPrivateCounts, 0, kAlgorithms<Direct>};
    case Barrier:
      return {"barrier", kNoData, 0, kAlgorithms<RecursiveDoubling, Direct, Tree, Hierarchical>};
  }
  return {};
}

constexpr bool isKnown(gloo::CollectiveKind collective) {
  return traitsOf(collective).name != nullptr;
}

inline constexpr int kCollectiveKinds = [] {
  int count = 0;
  while (isKnown(static_cast<gloo::CollectiveKind>(count))) {
    count++;
  }
  return count;
}();

inline bool hasBlocks(gloo::CollectiveKind collective) {
  return traitsOf(collective).data >= CollectiveTraits::kEqualBlocks;
}

/// Whether all ranks give the same `count`. Where each knows only its own, the length of each
/// message is checked instead.
inline bool sharesCount(gloo::CollectiveKind kind) {
  const CollectiveTraits::Data data = traitsOf(kind).data;
  return data == CollectiveTraits::kVector || data == CollectiveTraits::kEqualBlocks;
}

inline bool hasSharedCounts(gloo::CollectiveKind collective) {
  return traitsOf(collective).data == CollectiveTraits::kSharedCounts;
}

inline bool hasPrivateCounts(gloo::CollectiveKind collective) {
  return traitsOf(collective).data == CollectiveTraits::kPrivateCounts;
}

inline bool isRooted(gloo::CollectiveKind collective) {
  return (traitsOf(collective).flags & CollectiveTraits::kRooted) != 0;
}

inline bool reduces(gloo::CollectiveKind collective) {
  return (traitsOf(collective).flags & CollectiveTraits::kReduces) != 0;
}

bool hasAlgorithm(gloo::CollectiveKind collective, gloo::AlgorithmKind algorithm);

/// Throws `EnforceNotMet` unless the algorithm that a call forces can run it.
void checkForcedAlgorithm(const gloo::Call& call);

}  // namespace regloo
