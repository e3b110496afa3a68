#include "transport/rdma/affinity.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "common/text.h"

namespace regloo::rdma {
namespace {

// A "3D controller", as the GPUs of servers are. Their management chips are VGA controllers.
constexpr gloo::PCIClassMatch kGpuClass{0x030200, 0xffff00};

struct Nic {
  std::string busId;
  size_t index;

  auto operator<=>(const Nic&) const = default;  // NOLINT(modernize-use-nullptr): a compiler's 0
};
using Nics = std::vector<Nic>;

/// The part of one of `takers`. Takers share a NIC only if there are too few.
std::vector<size_t> shareOf(const Nics& nics, size_t taker, size_t takers) {
  const size_t first = taker * nics.size() / takers;
  const size_t count = (taker + 1) * nics.size() / takers - first;
  std::vector<size_t> indices(std::clamp<size_t>(count, 1, kMostRailsUnasked));
  for (size_t place = 0; place < indices.size(); place++) {
    indices[place] = nics[first + place].index;
  }
  return indices;
}

Nics nearestTo(const std::string& gpu, Nics nics, const Sysfs& sysfs) {
  constexpr int kAcrossProcessor = 1000;
  const auto distanceTo = [&](const Nic& nic) {
    if (sysfs.sharePciRoot(gpu, nic.busId)) {
      return sysfs.pciDistance(gpu, nic.busId);
    }
    return kAcrossProcessor + (sysfs.numaNodeOf(gpu) == sysfs.numaNodeOf(nic.busId) ? 0 : 1);
  };
  const int least = distanceTo(std::ranges::min(nics, {}, distanceTo));
  std::erase_if(nics, [&](const Nic& nic) { return distanceTo(nic) > least; });
  return nics;
}

/// Nothing unless the rank is bound to a node that has some of the NICs, but not all.
std::vector<size_t> shareOnNode(Nics nics, size_t rank, size_t ranks, int node,
                                const Sysfs& sysfs) {
  std::set<std::optional<int>> nodes;
  for (const Nic& nic : nics) {
    nodes.insert(sysfs.numaNodeOf(nic.busId));
  }
  if (nodes.size() == 1 || !nodes.contains(node)) {
    return {};
  }
  std::erase_if(nics, [&](const Nic& nic) { return sysfs.numaNodeOf(nic.busId) != node; });
  // This gives a node's ranks different places, whether they are consecutive or dealt in turn.
  const size_t takers = (ranks + nodes.size() - 1) / nodes.size();
  return shareOf(nics, (rank + rank / std::lcm(nodes.size(), takers)) % takers, takers);
}

}  // namespace

std::vector<size_t> chooseNearestNics(const std::vector<std::string>& names,
                                      const Locality& locality, const Sysfs& sysfs) {
  Nics nics;
  for (const std::string& name : names) {
    const std::string busId = sysfs.busIdOf("infiniband", name);
    nics.push_back({busId.empty() ? sysfs.busIdOf("cxi", name) : busId, nics.size()});
  }
  std::sort(nics.begin(), nics.end());
  const bool located = !nics.front().busId.empty();

  const auto gpus = located ? sysfs.pciDevices(kGpuClass) : std::vector<std::string>();
  std::vector<Nics> nearest;
  std::set<Nic> besideGpus;
  for (const std::string& gpu : gpus) {
    const Nics& its = nearest.emplace_back(nearestTo(gpu, nics, sysfs));
    besideGpus.insert(its.begin(), its.end());
  }
  // With a rank for each GPU, one that has yet to choose is likely to take the GPU of its number.
  auto gpu = std::ranges::find(gpus, lowerCase(locality.gpu)) - gpus.begin();
  if (gpu == std::ssize(gpus) && gpus.size() > 1 && locality.ranks == gpus.size()) {
    gpu = static_cast<ptrdiff_t>(locality.rank);
  }
  if (gpu < std::ssize(gpus)) {
    const Nics& own = nearest[gpu];
    return shareOf(own, std::count(nearest.begin(), nearest.begin() + gpu, own),
                   std::ranges::count(nearest, own));
  }
  // The others of such a host are for storage and management.
  if (gpus.size() > 1) {
    nics.assign(besideGpus.begin(), besideGpus.end());
  }

  const size_t ranks = locality.rank < locality.ranks ? locality.ranks : nics.size();
  const size_t rank = locality.rank % ranks;
  const auto onNode = located && locality.numaNode
                          ? shareOnNode(nics, rank, ranks, *locality.numaNode, sysfs)
                          : std::vector<size_t>();
  return onNode.empty() ? shareOf(nics, rank, ranks) : onNode;
}

}  // namespace regloo::rdma
