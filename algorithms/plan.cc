#include "algorithms/plan.h"

#include <algorithm>

#include "algorithms/collectives.h"
#include "algorithms/hierarchical.h"

namespace regloo {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;

namespace {

/// All ranks, numbered from the root if there is one.
Team worldOf(const Pass& pass) {
  const gloo::Call& call = pass.call;
  const Team world(pass.topology.size(), pass.rank);
  const bool rootedBarrier = call.collective == Barrier && pass.plan.algorithm == Tree;
  return world.rootedAt(isRooted(call.collective) || rootedBarrier ? call.root : pass.plan.root);
}

/// Allreduce, reduce and broadcast. A barrier is an allreduce of nothing.
void buildOnVector(const Pass& pass) {
  const gloo::Call& call = pass.call;
  const gloo::AlgorithmKind algorithm = pass.plan.algorithm;
  const Range range = pass.slice(pass.rank);
  const Place source = Place::whole(Operand::Input);
  const Place result = call.collective == Reduce && pass.rank != call.root
                           ? Place::packed(scratch(0), range.begin)
                           : Place::whole(Operand::Output);

  if (algorithm == Hierarchical) {
    switch (call.collective) {
      case Reduce: return hierarchicalReduce(pass, range, source, result);
      case Broadcast: return hierarchicalBroadcast(pass, range, source, result);
      default: return hierarchicalAllreduce(pass, range, source, result);
    }
  }
  const Builder builder(pass);
  const Team world = worldOf(pass);
  switch (call.collective) {
    case Reduce: return reduce(builder, world, pass.plan.method(), range, source, result);
    case Broadcast: return broadcast(builder, world, algorithm, range, source, result);
    default: return allreduce(builder, world, pass.plan.method(), range, source, result);
  }
}

/// Reduce-scatter, allgather, gather and scatter.
void buildOnBlocks(const Pass& pass) {
  const gloo::AlgorithmKind algorithm = pass.plan.algorithm;
  if (algorithm == Hierarchical) {
    switch (pass.call.collective) {
      case Gather: return hierarchicalGather(pass);
      case Scatter: return hierarchicalScatter(pass);
      case Allgather:
      case Allgatherv: return hierarchicalAllgather(pass);
      default: return hierarchicalReduceScatter(pass);
    }
  }
  const Team world = worldOf(pass);
  const Layout layout(pass, world);
  const Builder builder(pass, &layout);
  const Blocks blocks(layout.cuts());
  const Place staging = Place::packed(scratch(0), 0);
  const auto onRoot = [&](Operand::Kind buffer) {
    return world.self() == 0 ? Place::whole(buffer) : staging;
  };
  switch (pass.call.collective) {
    case Gather:
      return treeGather(builder, world, shapeOf(algorithm), blocks, layout.own(Operand::Input),
                        onRoot(Operand::Output));
    case Scatter:
      return treeScatter(builder, world, shapeOf(algorithm), blocks, onRoot(Operand::Input),
                         layout.own(Operand::Output));
    case Allgather:
    case Allgatherv:
      return allgather(builder, world, pass.plan.method(), blocks, layout.own(Operand::Input),
                       Place::whole(Operand::Output));
    default:
      return reduceScatter(builder, world, pass.plan.method(), blocks,
                           {Place::whole(Operand::Input), staging, layout.own(Operand::Output)});
  }
}

/// The distinct peers among the sources, or the destinations, of the finished rounds.
std::span<const size_t> peersOf(Schedule& schedule, bool sources) {
  const auto forEachPeer = [&](auto visit) {
    for (size_t round = 0; round < schedule.roundCount(); round++) {
      for (const Step& step : schedule.round(round)) {
        for (const Operand operand :
             sources ? schedule.sources(step) : schedule.destinations(step)) {
          if (operand.isPeer()) {
            visit(operand.index);
          }
        }
      }
    }
  };
  size_t count = 0;
  forEachPeer([&](size_t /*rank*/) { count++; });
  const std::span<size_t> peers = schedule.workspace(count);
  forEachPeer([&](size_t rank) { peers[--count] = rank; });
  std::sort(peers.begin(), peers.end());
  return {peers.begin(), std::unique(peers.begin(), peers.end())};
}

/// Answers every rank that sent to this one, and waits for an answer from every rank it sent to.
void acknowledge(Schedule& schedule) {
  for (const size_t sender : peersOf(schedule, /*sources=*/true)) {
    schedule.step(0).from(scratch(0)).to({Operand::Peer, sender});
  }
  for (const size_t receiver : peersOf(schedule, /*sources=*/false)) {
    schedule.step(0).from({Operand::Peer, receiver}).to(scratch(0));
  }
  schedule.endRound();
}

}  // namespace

void buildSchedule(const gloo::Call& call, const Topology& topology, const Plan& plan, int rank,
                   size_t segment, Schedule& schedule) {
  schedule.clear();
  const Pass pass{call, topology, plan, rank, segment, schedule};
  if (!hasBlocks(call.collective)) {
    buildOnVector(pass);
  } else if (call.collective == Gatherv) {
    directGatherv(pass);
  } else if (call.collective == Alltoallv) {
    directAlltoallv(pass);
  } else if (call.collective != Alltoall) {
    buildOnBlocks(pass);
  } else if (plan.algorithm == Bruck) {
    bruckAlltoall(pass);
  } else {
    directAlltoall(pass);
  }
  if (call.semantics != gloo::Semantics::Native && isRooted(call.collective) &&
      segment + 1 == plan.segments) {
    acknowledge(schedule);
  }
}

}  // namespace regloo
