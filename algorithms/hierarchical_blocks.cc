// Hierarchical collectives on blocks. The network carries what it would with one rank on each host
// and that host's blocks joined into one.
//
// The ranks of each host are dealt into crews, one for each rail, and the crews' leaders form the
// rails. The vector is ordered by rail, host and rank, so that the blocks of a crew, and those of a
// rail, are one range whatever the placement. An allgather then gathers each crew's range at its
// leader, allgathers each rail's range along the rail, and allgathers the rails' ranges within each
// host. A reduce-scatter is its mirror image. Gather and scatter use one rail, led by the root.

#include <algorithm>
#include <vector>

#include "algorithms/collectives.h"
#include "algorithms/hierarchical.h"
#include "algorithms/selection.h"

namespace regloo {

using enum gloo::CollectiveKind;

namespace {

/// All ranks, crew by crew.
struct Crews {
  std::vector<int> ranks;
  std::vector<size_t> starts;  ///< Of each crew in `ranks`, and the end of the last.

  Crews(const Topology& topology, int rails, int root) {
    for (int rail = 0; rail < rails; rail++) {
      for (int index = 0; index < topology.hostCount(); index++) {
        starts.push_back(ranks.size());
        const int host = (topology.hostOf(root) + index) % topology.hostCount();
        const std::vector<int>& local = topology.ranksOf(host);
        const size_t leader = index == 0 ? Team::indexIn(local, root) : 0;
        for (size_t seat = rail; seat < local.size(); seat += rails) {
          ranks.push_back(local[(leader + seat) % local.size()]);
        }
      }
    }
    starts.push_back(ranks.size());
  }
};

/// A team, its blocks, and how it runs its part of the collective.
struct Stage {
  Team team;
  Blocks blocks;
  gloo::AlgorithmKind algorithm;
};

/// The three stages as one rank sees them.
class Stages {
 public:
  Stages(const Pass& pass, int rails, int root)
      : pass_(pass),
        rails_(rails),
        crews_(pass.topology, rails, root),
        order_(crews_.ranks, pass.rank),
        layout_(pass, order_),
        packs_(shouldPack(pass.bytes(), layout_.runCount())) {
    const std::vector<size_t>& starts = crews_.starts;
    const size_t hosts = pass.topology.hostCount();
    crew_ = std::upper_bound(starts.begin(), starts.end(), order_.self()) - starts.begin() - 1;
    const size_t firstOfRail = crew_ - crew_ % hosts;
    for (size_t crew = firstOfRail; crew < firstOfRail + hosts; crew++) {
      leaders_.push_back(crews_.ranks[starts[crew]]);
      crewCuts_.push_back(layout_.cuts()[starts[crew]]);
    }
    crewCuts_.push_back(layout_.cuts()[starts[firstOfRail + hosts]]);
    for (size_t crew = 0; crew < starts.size(); crew += hosts) {
      railCuts_.push_back(layout_.cuts()[starts[crew]]);
    }
  }
  Stages(const Stages&) = delete;
  Stages& operator=(const Stages&) = delete;

  bool leads() const { return crews_.ranks[crews_.starts[crew_]] == pass_.rank; }

  Stage crew() const {
    const size_t start = crews_.starts[crew_];
    const size_t size = crews_.starts[crew_ + 1] - start;
    const Team team(std::span(crews_.ranks).subspan(start, size), pass_.rank);
    return {team, Blocks(layout_.cuts().subspan(start, size + 1)),
            choose(Gather, Fabric::withinHost(pass_.topology, team.size()),
                   pass_.bytes() / order_.size() * size)};
  }
  /// For leaders only.
  Stage rail() const {
    return {
        Team(leaders_, pass_.rank), Blocks(crewCuts_),
        choose(pass_.call.collective, Fabric::acrossHosts(pass_.topology), pass_.bytes() / rails_)};
  }
  /// Ranks that lead no crew have empty blocks, so `uneven` is the collective's "v" form.
  Stage host(gloo::CollectiveKind uneven) const {
    const Team team(pass_.topology.ranksOf(pass_.topology.hostOf(pass_.rank)), pass_.rank);
    return {team, Blocks(railCuts_),
            choose(uneven, Fabric::withinHost(pass_.topology, team.size()), pass_.bytes())};
  }

  // Blocks that are small and out of order would each be a message, so they travel packed in
  // scratch. Otherwise the stages work on the caller's buffer.

  Builder builder() const { return Builder(pass_, packs_ ? nullptr : &layout_); }
  Place own(Operand::Kind buffer) const { return layout_.own(buffer); }
  Place all(Operand::Kind buffer) const { return packs_ ? staging() : Place::whole(buffer); }
  static Place staging() { return Place::packed(scratch(0), 0); }
  void pack() const { copyAll(Place::whole(Operand::Input), all(Operand::Input)); }
  void unpack() const { copyAll(all(Operand::Output), Place::whole(Operand::Output)); }

 private:
  void copyAll(Place from, Place to) const {
    Builder(pass_, &layout_).copy({0, layout_.cuts().back()}, from, to);
    pass_.schedule.endRound();
  }

  const Pass& pass_;
  int rails_;
  Crews crews_;
  Team order_;
  Layout layout_;
  bool packs_;
  size_t crew_ = 0;
  std::vector<int> leaders_;      ///< Of the crews on this rank's rail.
  std::vector<size_t> crewCuts_;  ///< Between those crews' ranges.
  std::vector<size_t> railCuts_;
};

}  // namespace

void hierarchicalAllgather(const Pass& pass) {
  const Stages stages(pass, chooseRails(pass.topology, pass.bytes()), 0);
  const Builder builder = stages.builder();
  const Place all = stages.all(Operand::Output);

  const Stage crew = stages.crew();
  treeGather(builder, crew.team, shapeOf(crew.algorithm), crew.blocks, stages.own(Operand::Input),
             all);
  if (stages.leads()) {
    const Stage rail = stages.rail();
    allgather(builder, rail.team, rail.algorithm, rail.blocks, all, all);
  }
  const Stage host = stages.host(Allgatherv);
  allgather(builder, host.team, host.algorithm, host.blocks, all, all);
  stages.unpack();
}

void hierarchicalReduceScatter(const Pass& pass) {
  const Stages stages(pass, chooseRails(pass.topology, pass.bytes()), 0);
  const Builder builder = stages.builder();
  const Place sums = Stages::staging();

  stages.pack();
  const Stage host = stages.host(ReduceScatterv);
  reduceScatter(builder, host.team, host.algorithm, host.blocks,
                {stages.all(Operand::Input), sums, sums});
  if (stages.leads()) {
    const Stage rail = stages.rail();
    reduceScatter(builder, rail.team, rail.algorithm, rail.blocks, {sums, sums, sums});
  }
  const Stage crew = stages.crew();
  treeScatter(builder, crew.team, shapeOf(crew.algorithm), crew.blocks, sums,
              stages.own(Operand::Output));
}

void hierarchicalGather(const Pass& pass) {
  const Stages stages(pass, 1, pass.call.root);
  const Builder builder = stages.builder();
  const bool isRoot = pass.rank == pass.call.root;
  const Place all = isRoot ? stages.all(Operand::Output) : Stages::staging();

  const Stage crew = stages.crew();
  treeGather(builder, crew.team, shapeOf(crew.algorithm), crew.blocks, stages.own(Operand::Input),
             all);
  if (stages.leads()) {
    const Stage rail = stages.rail();
    treeGather(builder, rail.team, shapeOf(rail.algorithm), rail.blocks, all, all);
  }
  if (isRoot) {
    stages.unpack();
  }
}

void hierarchicalScatter(const Pass& pass) {
  const Stages stages(pass, 1, pass.call.root);
  const Builder builder = stages.builder();
  const bool isRoot = pass.rank == pass.call.root;
  const Place all = isRoot ? stages.all(Operand::Input) : Stages::staging();

  if (isRoot) {
    stages.pack();
  }
  if (stages.leads()) {
    const Stage rail = stages.rail();
    treeScatter(builder, rail.team, shapeOf(rail.algorithm), rail.blocks, all, all);
  }
  const Stage crew = stages.crew();
  treeScatter(builder, crew.team, shapeOf(crew.algorithm), crew.blocks, all,
              stages.own(Operand::Output));
}

}  // namespace regloo
