#include "algorithms/plan.h"

#include <algorithm>

#include "algorithms/collectives.h"
#include "algorithms/hierarchical.h"

namespace regloo {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;

namespace {

/// All ranks, numbered from the root if there is one.
Team worldOf(const SegmentView& view) {
  const gloo::Call& call = view.call;
  const Team world(view.topology.size(), view.rank);
  const bool rootedBarrier = call.collective == Barrier && view.plan.algorithm == Tree;
  return world.rootedAt(isRooted(call.collective) || rootedBarrier ? call.root : view.plan.root);
}

/// The part of its vector that a segment of an allreduce, a reduce or a broadcast covers.
struct VectorPart {
  explicit VectorPart(const SegmentView& view)
      : range(view.slice(view.rank)),
        result(view.call.collective == Reduce && view.rank != view.call.root
                   ? Place::packed(scratch(0), range.begin)
                   : Place::whole(Operand::Output)) {}

  Range range;
  Place source = Place::whole(Operand::Input);
  Place result;
};

/// The part of each rank's block that a segment covers.
struct BlockPart {
  explicit BlockPart(const SegmentView& view)
      : world(worldOf(view)), layout(view, world), builder(view, &layout), blocks(layout.cuts()) {}

  Place onRoot(Operand::Kind buffer) const {
    return world.self() == 0 ? Place::whole(buffer) : staging;
  }

  Team world;
  Layout layout;
  Builder builder;
  Blocks blocks;
  Place staging = Place::packed(scratch(0), 0);
};

void buildAllreduce(const SegmentView& view) {
  const auto [range, source, result] = VectorPart(view);
  if (view.plan.algorithm == Hierarchical) {
    return hierarchicalAllreduce(view, range, source, result);
  }
  allreduce(Builder(view), worldOf(view), view.plan.method(), range, source, result);
}

void buildReduce(const SegmentView& view) {
  const auto [range, source, result] = VectorPart(view);
  if (view.plan.algorithm == Hierarchical) {
    return hierarchicalReduce(view, range, source, result);
  }
  reduce(Builder(view), worldOf(view), view.plan.method(), range, source, result);
}

void buildBroadcast(const SegmentView& view) {
  const auto [range, source, result] = VectorPart(view);
  if (view.plan.algorithm == Hierarchical) {
    return hierarchicalBroadcast(view, range, source, result);
  }
  broadcast(Builder(view), worldOf(view), view.plan.algorithm, range, source, result);
}

void buildReduceScatter(const SegmentView& view) {
  if (view.plan.algorithm == Hierarchical) {
    return hierarchicalReduceScatter(view);
  }
  const BlockPart part(view);
  reduceScatter(part.builder, part.world, view.plan.method(), part.blocks,
                {Place::whole(Operand::Input), part.staging, part.layout.own(Operand::Output)});
}

void buildAllgather(const SegmentView& view) {
  if (view.plan.algorithm == Hierarchical) {
    return hierarchicalAllgather(view);
  }
  const BlockPart part(view);
  allgather(part.builder, part.world, view.plan.method(), part.blocks,
            part.layout.own(Operand::Input), Place::whole(Operand::Output));
}

void buildGather(const SegmentView& view) {
  if (view.plan.algorithm == Hierarchical) {
    return hierarchicalGather(view);
  }
  const BlockPart part(view);
  treeGather(part.builder, part.world, shapeOf(view.plan.algorithm), part.blocks,
             part.layout.own(Operand::Input), part.onRoot(Operand::Output));
}

void buildScatter(const SegmentView& view) {
  if (view.plan.algorithm == Hierarchical) {
    return hierarchicalScatter(view);
  }
  const BlockPart part(view);
  treeScatter(part.builder, part.world, shapeOf(view.plan.algorithm), part.blocks,
              part.onRoot(Operand::Input), part.layout.own(Operand::Output));
}

void buildCollective(const SegmentView& view) {
  switch (view.call.collective) {
    case Barrier:  // An allreduce of nothing.
    case Allreduce: return buildAllreduce(view);
    case Reduce: return buildReduce(view);
    case Broadcast: return buildBroadcast(view);
    case ReduceScatter:
    case ReduceScatterv: return buildReduceScatter(view);
    case Allgather:
    case Allgatherv: return buildAllgather(view);
    case Gather: return buildGather(view);
    case Gatherv: return directGatherv(view);
    case Scatter: return buildScatter(view);
    case Alltoall: return view.plan.algorithm == Bruck ? bruckAlltoall(view) : directAlltoall(view);
    case Alltoallv: return directAlltoallv(view);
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
  buildCollective({call, topology, plan, rank, segment, schedule});
  if (call.semantics != gloo::Semantics::Native && isRooted(call.collective) &&
      segment + 1 == plan.segments) {
    acknowledge(schedule);
  }
}

}  // namespace regloo
