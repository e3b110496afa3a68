#include "algorithms/segments.h"

#include <algorithm>

#include "algorithms/segment_view.h"

namespace regloo {

using enum gloo::AlgorithmKind;

namespace {

/// Into how many slices to cut each block, so that one slice of them all has at most `limit`
/// elements. `forEachCount` visits the blocks' counts.
template <typename ForEachCount>
size_t countSlices(size_t limit, size_t elementSize, ForEachCount forEachCount) {
  size_t total = 0;
  size_t longest = 0;
  forEachCount([&](size_t count) {
    total += count;
    longest = std::max(longest, count);
  });
  if (total <= limit) {
    return 1;
  }
  // Slices are rounded, so the first guess can fall short.
  for (size_t parts = divideRoundingUp(total, limit); parts < longest; parts += parts / 16 + 1) {
    size_t largest = 0;
    forEachCount([&](size_t count) {
      const Blocks slices({0, count}, parts, elementSize);
      largest += std::max(slices[0].count(), slices[parts - 1].count());
    });
    if (largest <= limit) {
      return parts;
    }
  }
  return longest;
}

}  // namespace

int countBatches(const gloo::Call& call, const Topology& topology, gloo::AlgorithmKind algorithm,
                 size_t limitBytes, size_t leastBytes) {
  if (topology.hostCount() == 1 || !hasBlocks(call.collective) ||
      (algorithm != Hierarchical && algorithm != Bruck)) {
    return 1;
  }
  const size_t size = topology.size();
  const size_t blockBytes =
      divideRoundingUp(totalCount(call, topology.size()), size) * call.elementSize;
  const size_t slices = std::max<size_t>(blockBytes / leastBytes, 1);
  const size_t sliceBytes = std::max<size_t>(divideRoundingUp(blockBytes, slices), 1);
  const size_t blocks = limitBytes / sliceBytes;
  if (blocks >= size) {
    return 1;
  }
  if (algorithm == Bruck) {
    // Whole blocks, since neighbours then take one copy. See `countSegments` for the 2.
    return static_cast<int>(
        divideRoundingUp(size, std::max<size_t>(limitBytes / 2 / blockBytes, 1)));
  }
  const size_t hosts = topology.hostCount();
  const size_t hostsEach = std::max<size_t>(blocks / divideRoundingUp(size, hosts), 1);
  const auto batches = static_cast<int>(divideRoundingUp(hosts, hostsEach));
  // All batches get as many slices as the largest needs, which wastes segments if it is far larger.
  const auto segments = [&](int count) {
    return countSegments(call, topology, {.algorithm = algorithm, .segments = 1, .batches = count},
                         limitBytes);
  };
  return segments(batches) <= 2 * segments(1) ? batches : 1;
}

size_t countSegments(const gloo::Call& call, const Topology& topology, const Plan& plan,
                     size_t limitBytes) {
  const size_t limit = std::max<size_t>(limitBytes / call.elementSize, 1);
  if (plan.batches == 1 || plan.algorithm == Bruck) {
    int blocks = hasBlocks(call.collective) ? topology.size() : 1;
    if (plan.batches > 1) {
      // All of a batch may hop at once, and scratch holds both what leaves and what arrives.
      blocks = 2 * divideRoundingUp(blocks, plan.batches);
    }
    return plan.batches * countSlices(limit, call.elementSize, [&](auto visit) {
             for (int block = 0; block < blocks; block++) {
               visit(blockCount(call, block));
             }
           });
  }
  const int root = isRooted(call.collective) ? call.root : 0;
  size_t slices = 1;
  for (int batch = 0; batch < plan.batches; batch++) {
    const auto forEachCount = [&](auto visit) {
      forEachHostOfBatch(topology, root, batch, plan.batches, [&](int host) {
        for (const int rank : topology.ranksOf(host)) {
          visit(blockCount(call, rank));
        }
      });
    };
    slices = std::max(slices, countSlices(limit, call.elementSize, forEachCount));
  }
  return plan.batches * slices;
}

}  // namespace regloo
