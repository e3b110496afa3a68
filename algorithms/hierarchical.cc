// Hierarchical collectives on one vector. Each costs its two local stages plus the flat collective
// among H hosts, so the network carries what it would with one rank on each host.
//
// The hosts partition the ranks, so the sum of the hosts' sums has every contribution once. The
// allreduce cuts the vector among as many rails as the smallest host has ranks; rail j is the j-th
// rank of every host. Each element is finished on one rail and then only copied.
//
// A large allreduce is a pipeline of chunks, so that the network does not wait for the local
// stages. While one chunk crosses it, the next is reduced within the host and the previous is
// spread there. Stages overlap by sharing a round. That only removes a wait, and so cannot cause a
// deadlock.

#include "algorithms/hierarchical.h"

#include "algorithms/collectives.h"
#include "algorithms/selection.h"

namespace regloo {

using enum gloo::CollectiveKind;

namespace {

Team hostTeam(const SegmentView& view) {
  return Team::ofHost(view.topology, view.topology.hostOf(view.rank), view.call.root, view.rank);
}

Team leaderTeam(const SegmentView& view) {
  return Team::alongRail(view.topology, view.rank, 0, view.call.root);
}

/// The three stages of an allreduce, each for one chunk of about `bytes`.
class AllreduceStages {
 public:
  AllreduceStages(const SegmentView& view, int rails, size_t bytes)
      : view_(view),
        builder_(view),
        host_(view.topology.ranksOf(view.topology.hostOf(view.rank)), view.rank),
        rails_(rails),
        bytes_(bytes) {}

  void reduceWithinHost(Range chunk, Place source, Place result) const {
    if (rails_ == 1) {
      reduce(builder_, host_, chooseLocal(Reduce), chunk, source, result);
    } else {
      reduceScatter(builder_, host_, chooseLocal(ReduceScatterv), builder_.cut(chunk, rails_),
                    {source, result, result});
    }
  }

  void allreduceAlongRail(Range chunk, Place result) const {
    if (host_.self() < rails_) {
      allreduce(builder_, Team::alongRail(view_.topology, view_.rank, host_.self(), 0),
                choose(view_, Allreduce, GroupShape::acrossHosts(view_.topology), bytes_ / rails_),
                builder_.cut(chunk, rails_)[host_.self()], result, result);
    }
  }

  void spreadWithinHost(Range chunk, Place result) const {
    if (rails_ == 1) {
      broadcast(builder_, host_, chooseLocal(Broadcast).algorithm, chunk, result, result);
    } else {
      allgather(builder_, host_, chooseLocal(Allgatherv), builder_.cut(chunk, rails_), result,
                result);
    }
  }

 private:
  Method chooseLocal(gloo::CollectiveKind collective) const {
    return choose(view_, collective, GroupShape::withinHost(view_.topology, host_.size()), bytes_);
  }

  const SegmentView& view_;
  Builder builder_;
  Team host_;
  int rails_;
  size_t bytes_;
};

}  // namespace

void hierarchicalAllreduce(const SegmentView& view, Range range, Place source, Place result) {
  const int rails = chooseRails(view.topology, view.bytes());
  const int chunkCount = chooseChunks(view.call, view.bytes() / rails);
  const Blocks chunks = Builder(view).cut(range, chunkCount);
  const AllreduceStages stages(view, rails, view.bytes() / chunkCount);

  stages.reduceWithinHost(chunks[0], source, result);
  for (int chunk = 0; chunk < chunkCount; chunk++) {
    const size_t earlierRounds = view.schedule.roundCount();
    const auto overlapWithNext = [&] {
      if (view.schedule.roundCount() > earlierRounds) {
        view.schedule.reopenRound();
      }
    };
    if (chunk + 1 < chunkCount) {
      stages.reduceWithinHost(chunks[chunk + 1], source, result);
      overlapWithNext();
    }
    stages.allreduceAlongRail(chunks[chunk], result);
    if (chunk > 0) {
      view.schedule.endRound();
      overlapWithNext();
      stages.spreadWithinHost(chunks[chunk - 1], result);
    }
    view.schedule.endRound();
  }
  stages.spreadWithinHost(chunks[chunkCount - 1], result);
}

void hierarchicalReduce(const SegmentView& view, Range range, Place source, Place sum) {
  if (const int rails = choosePipelineRails(view.call, view.topology); rails > 0) {
    return pipelinedReduce(view, rails, range);
  }
  const Builder builder(view);
  const Team host = hostTeam(view);
  reduce(builder, host,
         choose(view, Reduce, GroupShape::withinHost(view.topology, host.size()), view.bytes()),
         range, source, sum);
  if (host.self() == 0) {
    reduce(builder, leaderTeam(view),
           choose(view, Reduce, GroupShape::acrossHosts(view.topology), view.bytes()), range, sum,
           sum);
  }
}

void hierarchicalBroadcast(const SegmentView& view, Range range, Place source, Place result) {
  if (const int rails = choosePipelineRails(view.call, view.topology); rails > 0) {
    return pipelinedBroadcast(view, rails, range);
  }
  const Builder builder(view);
  const Team host = hostTeam(view);
  if (host.self() == 0) {
    broadcast(
        builder, leaderTeam(view),
        choose(view, Broadcast, GroupShape::acrossHosts(view.topology), view.bytes()).algorithm,
        range, source, result);
  }
  broadcast(
      builder, host,
      choose(view, Broadcast, GroupShape::withinHost(view.topology, host.size()), view.bytes())
          .algorithm,
      range, result, result);
}

}  // namespace regloo
