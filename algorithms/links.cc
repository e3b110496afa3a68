#include "algorithms/links.h"

#include <algorithm>
#include <bit>
#include <set>

#include "algorithms/segment_view.h"
#include "common/errors.h"
#include "gloo/common/string.h"
#include "os/descriptor.h"

namespace regloo {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;

namespace {

/// The standard streams, and a device's doorbells, listeners and shared memory.
constexpr int kOtherDescriptors = 8;

/// No rank has many more peers than the root, or else the first.
int peersOfBusiestRank(const gloo::Call& call, const Topology& topology, const Plan& plan) {
  if (plan.algorithm == Direct) {
    return topology.size() - 1;  // Only the root of a gatherv could build the root's schedule.
  }
  Schedule schedule;
  buildSchedule(call, topology, plan, isRooted(call.collective) ? call.root : 0, 0, schedule);
  std::set<size_t> peers;
  for (const Operand operand : schedule.operands()) {
    if (operand.isPeer()) {
      peers.insert(operand.index);
    }
  }
  return static_cast<int>(peers.size());
}

}  // namespace

int mostPeers(gloo::CollectiveKind collective, gloo::AlgorithmKind algorithm, int size) {
  const int rounds = static_cast<int>(std::bit_width(static_cast<unsigned>(size - 1)));
  int peers = size - 1;
  switch (algorithm) {
    case Ring: peers = 2; break;
    case Tree: peers = rounds; break;
    case RecursiveDoubling:
      peers = std::has_single_bit(static_cast<unsigned>(size)) ? rounds : 2 * rounds;
      break;
    case Bruck: peers = 2 * rounds; break;
    case HalvingDoubling: peers = (isRooted(collective) ? 3 : 2) * rounds; break;
    default: break;
  }
  return std::min(peers, size - 1);
}

int mostBcubePeers(gloo::CollectiveKind collective, int radix, int rounds, int size) {
  const int gather = collective == Reduce ? mostPeers(Gather, Tree, size) : 0;
  return std::min(2 * (radix - 1) * rounds + gather, size - 1);
}

void checkLinks(const gloo::Call& call, const Topology& topology, const Plan& plan) {
  const int64_t limit = descriptorLimitBehind(topology.linkBudget());
  if (mostPeers(call.collective, plan.algorithm, topology.size()) + kOtherDescriptors <= limit) {
    return;
  }
  const int peers = peersOfBusiestRank(call, topology, plan);
  if (peers + kOtherDescriptors <= limit) {
    return;
  }
  const unsigned enough = std::bit_ceil(2U * (peers + kOtherDescriptors));
  throwBadArgument(gloo::MakeString(
      toString(call.collective), " among ", topology.size(), " ranks with the algorithm ",
      toString(plan.algorithm), " connects a rank to ", peers, " others and needs at least ",
      peers + kOtherDescriptors, " open files, but the lowest limit among the ranks is about ",
      limit, ". Start every rank under `ulimit -n ", enough, "`",
      call.algorithm != Auto ? ", or let the library choose the algorithm." : "."));
}

}  // namespace regloo
