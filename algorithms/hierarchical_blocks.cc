// Hierarchical collectives on blocks. The network carries what it would with one rank on each host
// and that host's blocks joined into one.
//
// The ranks of each host are dealt into crews, one for each rail, and the crews' leaders form the
// rails. The vector is ordered by rail, host and rank, so that the blocks of a crew, and those of a
// rail, are one range whatever the placement. An allgather then gathers each crew's range at its
// leader, allgathers each rail's range along the rail, and allgathers the rails' ranges within each
// host. A reduce-scatter is its mirror image. Gather and scatter use one rail, led by the root.
//
// A cohort is the ranks of every c-th host from the root's. The other hosts take part with empty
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

/// Appends the crew of a host for one rail, leader first.
void appendCrew(const Topology& topology, int host, int rail, int rails, int root,
                std::vector<int>& ranks) {
  const Team seats = Team::ofHost(topology, host, root);
  for (int seat = rail; seat < seats.size(); seat += rails) {
    ranks.push_back(seats.rankOf(seat));
  }
}

/// The ranks of a segment's cohort, crew by crew.
struct Crews {
  std::vector<int> ranks;
  std::vector<size_t> starts;  ///< Of each crew in `ranks`, and the end of the last.

  Crews(const Pass& pass, int rails, int root) {
    for (int rail = 0; rail < rails; rail++) {
      forEachHostOfCohort(pass.topology, root, pass.cohort(), pass.plan.cohorts, [&](int host) {
        starts.push_back(ranks.size());
        appendCrew(pass.topology, host, rail, rails, root, ranks);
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
  Stages(const Pass& pass, int rails, int root)
      : pass_(pass),
        rails_(rails),
        root_(root),
        bytes_(pass.bytes()),
        crews_(pass, rails, root),
        layout_(pass, Team(crews_.ranks, pass.rank)),
        packs_(shouldPack(bytes_, layout_.runCount())) {
    const Topology& topology = pass.topology;
    const int host = topology.hostOf(pass.rank);
    rail_ = Team::ofHost(topology, host, root, pass.rank).self() % rails;
    appendCrew(topology, host, rail_, rails, root, crew_);

    const std::vector<size_t>& starts = crews_.starts;
    const size_t hosts = (starts.size() - 1) / rails;
    for (size_t crew = rail_ * hosts; crew <= (rail_ + 1) * hosts; crew++) {
      crewCuts_.push_back(layout_.cuts()[starts[crew]]);
    }
    for (size_t crew = 0; crew < starts.size(); crew += hosts) {
      railCuts_.push_back(layout_.cuts()[starts[crew]]);
    }
  }
  Stages(const Stages&) = delete;
  Stages& operator=(const Stages&) = delete;

  bool leads() const { return crew_[0] == pass_.rank; }

  Stage crew() const {
    const Team team(crew_, pass_.rank);
    const size_t start = Team::indexIn(crews_.ranks, crew_[0]);
    const size_t members = start < crews_.ranks.size() ? crew_.size() : 0;
    const size_t sliceBytes = bytes_ * pass_.plan.cohorts / pass_.topology.size();
    return {team, Blocks(layout_.cuts().subspan(start, members + 1)),
            choose(pass_, Gather, Fabric::withinHost(pass_.topology, team.size()),
                   sliceBytes * crew_.size())};
  }
  /// For leaders only.
  Stage rail() const {
    return {
        Team::alongRail(pass_.topology, pass_.rank, rail_, root_),
        Blocks(crewCuts_).spreadOut(pass_.cohort(), pass_.plan.cohorts),
        choose(pass_, pass_.call.collective, Fabric::acrossHosts(pass_.topology), bytes_ / rails_)};
  }
  /// Ranks that lead no crew have empty blocks, so `uneven` is the collective's "v" form.
  Stage host(gloo::CollectiveKind uneven) const {
    const Team team(pass_.topology.ranksOf(pass_.topology.hostOf(pass_.rank)), pass_.rank);
    return {team, Blocks(railCuts_),
            choose(pass_, uneven, Fabric::withinHost(pass_.topology, team.size()), bytes_)};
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
  int root_;
  size_t bytes_;
  Crews crews_;
  Layout layout_;
  bool packs_;
  int rail_ = 0;                  ///< This rank's.
  std::vector<int> crew_;         ///< Likewise.
  std::vector<size_t> crewCuts_;  ///< Between the ranges of the cohort's crews on that rail.
  std::vector<size_t> railCuts_;
};

}  // namespace

void hierarchicalAllgather(const Pass& pass) {
  const Stages stages(pass, chooseRails(pass.topology, pass.bytes()), 0);
  const Builder builder = stages.builder();
  const Place all = stages.all(Operand::Output);

  const Stage crew = stages.crew();
  treeGather(builder, crew.team, shapeOf(crew.method.algorithm), crew.blocks,
             stages.own(Operand::Input), all);
  if (stages.leads()) {
    const Stage rail = stages.rail();
    allgather(builder, rail.team, rail.method, rail.blocks, all, all);
  }
  const Stage host = stages.host(Allgatherv);
  allgather(builder, host.team, host.method, host.blocks, all, all);
  stages.unpack();
}

void hierarchicalReduceScatter(const Pass& pass) {
  const Stages stages(pass, chooseRails(pass.topology, pass.bytes()), 0);
  const Place sums = Stages::staging();

  stages.pack();
  const Stage host = stages.host(ReduceScatterv);
  reduceScatter(stages.builder(), host.team, host.method, host.blocks,
                {stages.all(Operand::Input), sums, sums});
  const Builder builder(pass);  // From here on the data is packed, so a range is one message.
  if (stages.leads()) {
    const Stage rail = stages.rail();
    reduceScatter(builder, rail.team, rail.method, rail.blocks, {sums, sums, sums});
  }
  const Stage crew = stages.crew();
  treeScatter(builder, crew.team, shapeOf(crew.method.algorithm), crew.blocks, sums,
              stages.own(Operand::Output));
}

void hierarchicalGather(const Pass& pass) {
  const Stages stages(pass, 1, pass.call.root);
  const Builder builder = stages.builder();
  const bool isRoot = pass.rank == pass.call.root;
  const Place all = isRoot ? stages.all(Operand::Output) : Stages::staging();

  const Stage crew = stages.crew();
  treeGather(builder, crew.team, shapeOf(crew.method.algorithm), crew.blocks,
             stages.own(Operand::Input), all);
  if (stages.leads()) {
    const Stage rail = stages.rail();
    treeGather(builder, rail.team, shapeOf(rail.method.algorithm), rail.blocks, all, all);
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
    treeScatter(builder, rail.team, shapeOf(rail.method.algorithm), rail.blocks, all, all);
  }
  const Stage crew = stages.crew();
  treeScatter(builder, crew.team, shapeOf(crew.method.algorithm), crew.blocks, all,
              stages.own(Operand::Output));
}

}  // namespace regloo
