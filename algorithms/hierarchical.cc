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

Team hostTeam(const Pass& pass) {
  return Team::ofHost(pass.topology, pass.topology.hostOf(pass.rank), pass.call.root, pass.rank);
}

Team leaderTeam(const Pass& pass) {
  return Team::alongRail(pass.topology, pass.rank, 0, pass.call.root);
}

/// The three stages of an allreduce, each for one chunk of about `bytes`.
class AllreduceStages {
 public:
  AllreduceStages(const Pass& pass, int rails, size_t bytes)
      : pass_(pass),
        builder_(pass),
        host_(pass.topology.ranksOf(pass.topology.hostOf(pass.rank)), pass.rank),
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
      allreduce(builder_, Team::alongRail(pass_.topology, pass_.rank, host_.self(), 0),
                choose(pass_, Allreduce, Fabric::acrossHosts(pass_.topology), bytes_ / rails_),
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
    return choose(pass_, collective, Fabric::withinHost(pass_.topology, host_.size()), bytes_);
  }

  const Pass& pass_;
  Builder builder_;
  Team host_;
  int rails_;
  size_t bytes_;
};

}  // namespace

void hierarchicalAllreduce(const Pass& pass, Range range, Place source, Place result) {
  const int rails = chooseRails(pass.topology, pass.bytes());
  const int chunkCount = chooseChunks(pass.call, pass.bytes() / rails);
  const Blocks chunks = Builder(pass).cut(range, chunkCount);
  const AllreduceStages stages(pass, rails, pass.bytes() / chunkCount);

  stages.reduceWithinHost(chunks[0], source, result);
  for (int chunk = 0; chunk < chunkCount; chunk++) {
    const size_t earlierRounds = pass.schedule.roundCount();
    const auto overlapWithNext = [&] {
      if (pass.schedule.roundCount() > earlierRounds) {
        pass.schedule.reopenRound();
      }
    };
    if (chunk + 1 < chunkCount) {
      stages.reduceWithinHost(chunks[chunk + 1], source, result);
      overlapWithNext();
    }
    stages.allreduceAlongRail(chunks[chunk], result);
    if (chunk > 0) {
      pass.schedule.endRound();
      overlapWithNext();
      stages.spreadWithinHost(chunks[chunk - 1], result);
    }
    pass.schedule.endRound();
  }
  stages.spreadWithinHost(chunks[chunkCount - 1], result);
}

void hierarchicalReduce(const Pass& pass, Range range, Place source, Place sum) {
  if (const int rails = chooseRelayRails(pass.call, pass.topology); rails > 0) {
    return relayReduce(pass, rails, range);
  }
  const Builder builder(pass);
  const Team host = hostTeam(pass);
  reduce(builder, host,
         choose(pass, Reduce, Fabric::withinHost(pass.topology, host.size()), pass.bytes()), range,
         source, sum);
  if (host.self() == 0) {
    reduce(builder, leaderTeam(pass),
           choose(pass, Reduce, Fabric::acrossHosts(pass.topology), pass.bytes()), range, sum, sum);
  }
}

void hierarchicalBroadcast(const Pass& pass, Range range, Place source, Place result) {
  if (const int rails = chooseRelayRails(pass.call, pass.topology); rails > 0) {
    return relayBroadcast(pass, rails, range);
  }
  const Builder builder(pass);
  const Team host = hostTeam(pass);
  if (host.self() == 0) {
    broadcast(builder, leaderTeam(pass),
              choose(pass, Broadcast, Fabric::acrossHosts(pass.topology), pass.bytes()).algorithm,
              range, source, result);
  }
  broadcast(builder, host,
            choose(pass, Broadcast, Fabric::withinHost(pass.topology, host.size()), pass.bytes())
                .algorithm,
            range, result, result);
}

}  // namespace regloo
