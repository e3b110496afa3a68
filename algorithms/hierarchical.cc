// Hierarchical collectives on one vector. Each costs its two local stages plus the flat collective
// among H hosts, so the network carries what it would with one rank on each host.
//
// The hosts partition the ranks, so the sum of the hosts' sums has every contribution once. The
// allreduce cuts the vector among as many rails as the smallest host has ranks; rail j is the j-th
// rank of every host. Each element is finished on one rail and then only copied.

#include "algorithms/hierarchical.h"

#include "algorithms/collectives.h"
#include "algorithms/selection.h"

namespace regloo {

using enum gloo::CollectiveKind;

namespace {

/// The ranks of this host, led by the root if it is one of them.
Team hostTeam(const Pass& pass) {
  const int host = pass.topology.hostOf(pass.rank);
  const std::vector<int>& ranks = pass.topology.ranksOf(host);
  const bool hasRoot = pass.topology.hostOf(pass.call.root) == host;
  return Team(ranks, pass.rank).rootedAt(hasRoot ? Team::indexIn(ranks, pass.call.root) : 0);
}

/// The leaders of all hosts, led by the root.
Team leaderTeam(const Pass& pass) {
  return Team::acrossHosts(pass.topology, pass.rank, 0, pass.call.root)
      .rootedAt(pass.topology.hostOf(pass.call.root));
}

}  // namespace

void hierarchicalAllreduce(const Pass& pass, Range range, Place source, Place result) {
  const Builder builder(pass);
  const Topology& topology = pass.topology;
  const size_t bytes = pass.bytes();
  const int rails = chooseRails(topology, bytes);
  const Blocks blocks = builder.cut(range, rails);
  const Team host(topology.ranksOf(topology.hostOf(pass.rank)), pass.rank);
  const Fabric local = Fabric::withinHost(topology, host.size());

  if (rails == 1) {
    reduce(builder, host, choose(Reduce, local, bytes), range, source, result);
  } else {
    reduceScatter(builder, host, choose(ReduceScatterv, local, bytes), blocks,
                  {source, result, result});
  }
  if (host.self() < rails) {
    allreduce(builder, Team::acrossHosts(topology, pass.rank, host.self()),
              choose(Allreduce, Fabric::acrossHosts(topology), bytes / rails), pass.call.radix,
              blocks[host.self()], result, result);
  }
  if (rails == 1) {
    broadcast(builder, host, choose(Broadcast, local, bytes), range, result, result);
  } else {
    allgather(builder, host, choose(Allgatherv, local, bytes), blocks, result, result);
  }
}

void hierarchicalReduce(const Pass& pass, Range range, Place source, Place sum) {
  const Builder builder(pass);
  const Team host = hostTeam(pass);
  reduce(builder, host,
         choose(Reduce, Fabric::withinHost(pass.topology, host.size()), pass.bytes()), range,
         source, sum);
  if (host.self() == 0) {
    reduce(builder, leaderTeam(pass),
           choose(Reduce, Fabric::acrossHosts(pass.topology), pass.bytes()), range, sum, sum);
  }
}

void hierarchicalBroadcast(const Pass& pass, Range range, Place source, Place result) {
  const Builder builder(pass);
  const Team host = hostTeam(pass);
  if (host.self() == 0) {
    broadcast(builder, leaderTeam(pass),
              choose(Broadcast, Fabric::acrossHosts(pass.topology), pass.bytes()), range, source,
              result);
  }
  broadcast(builder, host,
            choose(Broadcast, Fabric::withinHost(pass.topology, host.size()), pass.bytes()), range,
            result, result);
}

}  // namespace regloo
