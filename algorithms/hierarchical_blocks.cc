// Hierarchical collectives on blocks. The network carries what it would with one rank on each host
// and that host's blocks joined into one.
//
// The ranks of each host are dealt into rail groups, one for each rail, and the rail groups'
// leaders form the rails. The vector is ordered by rail, host and rank, so that the blocks of a
// rail group, and those of a rail, are one range whatever the placement. An allgather then gathers
// each rail group's range at its leader, allgathers each rail's range along the rail, and
// allgathers the rails' ranges within each host. A reduce-scatter is its mirror image. Gather and
// scatter use one rail, led by the root.
//
// A batch is the ranks of every c-th host from the root's. The other hosts take part with empty
// blocks, so all segments use the same links, and none needs a table of all ranks. As its hosts are
// evenly spaced, halving the ranks halves the data, until one host's is left.

#include <vector>

#include "algorithms/collectives.h"
#include "algorithms/hierarchical.h"
#include "algorithms/segments.h"
#include "algorithms/selection.h"

namespace regloo {

using enum gloo::CollectiveKind;

namespace {

/// Appends the rail group of a host for one rail, leader first.
void appendRailGroup(const Topology& topology, int host, int rail, int rails, int root,
                     std::vector<int>& ranks) {
  const Team seats = Team::ofHost(topology, host, root);
  for (int seat = rail; seat < seats.size(); seat += rails) {
    ranks.push_back(seats.rankOf(seat));
  }
}

/// The ranks of a segment's batch, by host and rail.
struct RailGroups {
  std::vector<int> ranks;
  std::vector<size_t> starts;  ///< Of each rail group in `ranks`, and the end of the last.

  RailGroups(const SegmentView& view, int rails, int root) {
    for (int rail = 0; rail < rails; rail++) {
      forEachHostOfBatch(view.topology, root, view.batch(), view.plan.batches, [&](int host) {
        starts.push_back(ranks.size());
        appendRailGroup(view.topology, host, rail, rails, root, ranks);
      });
    }
    starts.push_back(ranks.size());
  }
};

/// A team, its blocks, and how it runs its part of the collective.
struct Stage {
  Team team;
  Blocks blocks;
  Method method;
};

/// The three stages as one rank sees them.
class Stages {
 public:
  Stages(const SegmentView& view, int rails, int root)
      : view_(view),
        rails_(rails),
        root_(root),
        bytes_(view.bytes()),
        railGroups_(view, rails, root),
        layout_(view, Team(railGroups_.ranks, view.rank)),
        packs_(shouldPack(bytes_, layout_.runCount())) {
    const Topology& topology = view.topology;
    const int host = topology.hostOf(view.rank);
    rail_ = Team::ofHost(topology, host, root, view.rank).self() % rails;
    appendRailGroup(topology, host, rail_, rails, root, railGroup_);

    const std::vector<size_t>& starts = railGroups_.starts;
    const size_t hosts = (starts.size() - 1) / rails;
    for (size_t railGroup = rail_ * hosts; railGroup <= (rail_ + 1) * hosts; railGroup++) {
      railGroupCuts_.push_back(layout_.cuts()[starts[railGroup]]);
    }
    for (size_t railGroup = 0; railGroup < starts.size(); railGroup += hosts) {
      railCuts_.push_back(layout_.cuts()[starts[railGroup]]);
    }
  }
  Stages(const Stages&) = delete;
  Stages& operator=(const Stages&) = delete;

  bool leads() const { return railGroup_[0] == view_.rank; }

  Stage railGroup() const {
    const Team team(railGroup_, view_.rank);
    const size_t start = Team::indexIn(railGroups_.ranks, railGroup_[0]);
    const size_t members = start < railGroups_.ranks.size() ? railGroup_.size() : 0;
    const size_t sliceBytes = bytes_ * view_.plan.batches / view_.topology.size();
    return {team, Blocks(layout_.cuts().subspan(start, members + 1)),
            choose(view_, Gather, GroupShape::withinHost(view_.topology, team.size()),
                   sliceBytes * railGroup_.size())};
  }
  /// For leaders only.
  Stage rail() const {
    return {Team::alongRail(view_.topology, view_.rank, rail_, root_),
            Blocks(railGroupCuts_).spreadOut(view_.batch(), view_.plan.batches),
            choose(view_, view_.call.collective, GroupShape::acrossHosts(view_.topology),
                   bytes_ / rails_)};
  }
  /// Ranks that lead no rail group have empty blocks, so `uneven` is the collective's "v" form.
  Stage host(gloo::CollectiveKind uneven) const {
    const Team team(view_.topology.ranksOf(view_.topology.hostOf(view_.rank)), view_.rank);
    return {team, Blocks(railCuts_),
            choose(view_, uneven, GroupShape::withinHost(view_.topology, team.size()), bytes_)};
  }

  // Blocks that are small and out of order would each be a message, so they travel packed in
  // scratch. Otherwise the stages work on the caller's buffer.

  Builder builder() const { return Builder(view_, packs_ ? nullptr : &layout_); }
  Place own(Operand::Kind buffer) const { return layout_.own(buffer); }
  Place all(Operand::Kind buffer) const { return packs_ ? staging() : Place::whole(buffer); }
  static Place staging() { return Place::packed(scratch(0), 0); }
  void pack() const { copyAll(Place::whole(Operand::Input), all(Operand::Input)); }
  void unpack() const { copyAll(all(Operand::Output), Place::whole(Operand::Output)); }

 private:
  void copyAll(Place from, Place to) const {
    Builder(view_, &layout_).copy({0, layout_.cuts().back()}, from, to);
    view_.schedule.endRound();
  }

  const SegmentView& view_;
  int rails_;
  int root_;
  size_t bytes_;
  RailGroups railGroups_;
  Layout layout_;
  bool packs_;
  int rail_ = 0;                ///< This rank's.
  std::vector<int> railGroup_;  ///< Likewise.
  std::vector<size_t>
      railGroupCuts_;  ///< Between the ranges of the batch's rail groups on that rail.
  std::vector<size_t> railCuts_;
};

}  // namespace

void hierarchicalAllgather(const SegmentView& view) {
  const Stages stages(view, chooseRails(view.topology, view.bytes()), 0);
  const Builder builder = stages.builder();
  const Place all = stages.all(Operand::Output);

  const Stage railGroup = stages.railGroup();
  treeGather(builder, railGroup.team, shapeOf(railGroup.method.algorithm), railGroup.blocks,
             stages.own(Operand::Input), all);
  if (stages.leads()) {
    const Stage rail = stages.rail();
    allgather(builder, rail.team, rail.method, rail.blocks, all, all);
  }
  const Stage host = stages.host(Allgatherv);
  allgather(builder, host.team, host.method, host.blocks, all, all);
  stages.unpack();
}

void hierarchicalReduceScatter(const SegmentView& view) {
  const Stages stages(view, chooseRails(view.topology, view.bytes()), 0);
  const Place sums = Stages::staging();

  stages.pack();
  const Stage host = stages.host(ReduceScatterv);
  reduceScatter(stages.builder(), host.team, host.method, host.blocks,
                {stages.all(Operand::Input), sums, sums});
  const Builder builder(view);  // From here on the data is packed, so a range is one message.
  if (stages.leads()) {
    const Stage rail = stages.rail();
    reduceScatter(builder, rail.team, rail.method, rail.blocks, {sums, sums, sums});
  }
  const Stage railGroup = stages.railGroup();
  treeScatter(builder, railGroup.team, shapeOf(railGroup.method.algorithm), railGroup.blocks, sums,
              stages.own(Operand::Output));
}

void hierarchicalGather(const SegmentView& view) {
  const Stages stages(view, 1, view.call.root);
  const Builder builder = stages.builder();
  const bool isRoot = view.rank == view.call.root;
  const Place all = isRoot ? stages.all(Operand::Output) : Stages::staging();

  const Stage railGroup = stages.railGroup();
  treeGather(builder, railGroup.team, shapeOf(railGroup.method.algorithm), railGroup.blocks,
             stages.own(Operand::Input), all);
  if (stages.leads()) {
    const Stage rail = stages.rail();
    treeGather(builder, rail.team, shapeOf(rail.method.algorithm), rail.blocks, all, all);
  }
  if (isRoot) {
    stages.unpack();
  }
}

void hierarchicalScatter(const SegmentView& view) {
  const Stages stages(view, 1, view.call.root);
  const Builder builder = stages.builder();
  const bool isRoot = view.rank == view.call.root;
  const Place all = isRoot ? stages.all(Operand::Input) : Stages::staging();

  if (isRoot) {
    stages.pack();
  }
  if (stages.leads()) {
    const Stage rail = stages.rail();
    treeScatter(builder, rail.team, shapeOf(rail.method.algorithm), rail.blocks, all, all);
  }
  const Stage railGroup = stages.railGroup();
  treeScatter(builder, railGroup.team, shapeOf(railGroup.method.algorithm), railGroup.blocks, all,
              stages.own(Operand::Output));
}

}  // namespace regloo
