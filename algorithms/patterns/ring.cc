// Ring reduce-scatter: (P - 1) a + (P - 1)/P n (b + g). Ring allgather: the same without g.
//
// Every round, each member passes one block to the next member. In the reduce-scatter, block i
// starts at member i + 1 and takes in one contribution at each of its P - 1 stops, the last of
// which is member i. In the allgather it starts at member i and stops at each of the others.

#include "algorithms/patterns/patterns.h"

namespace regloo {

void ringReduceScatter(const Builder& builder, const Team& team, const Blocks& blocks,
                       const ReductionPlaces& places) {
  if (team.size() == 1) {
    builder.copy(blocks[0], places.source, places.result);
    builder.endRound();
  }
  const int own = team.ranksAt(team.self());
  int arriving = 0;   // The ranks in the sum that the last round brought,
  int leaving = own;  // and in the one that it formed.
  for (int round = 1; round < team.size(); round++) {
    const Place from = round == 1 ? places.source : places.partial;
    const Place to = round == team.size() - 1 ? places.result : places.partial;
    builder.moving(leaving).send(blocks[team.ahead(-round)], from, team.peerAhead(1));
    arriving += team.ranksAt(team.ahead(-round));
    leaving = arriving + own;
    builder.forEachRun(blocks[team.ahead(-round - 1)], [&](Run run) {
      builder.step(run.count)
          .from(builder.sumAt(places.source, run, own))
          .from(builder.sumFrom(team.peerAhead(-1), arriving))
          .to(builder.sumAt(to, run, leaving));
    });
    builder.endRound();
  }
}

void ringAllgather(const Builder& builder, const Team& team, const Blocks& blocks, Place own,
                   Place all) {
  for (int round = 1; round < team.size(); round++) {
    builder.send(blocks[team.ahead(1 - round)], round == 1 ? own : all, team.peerAhead(1));
    builder.receive(blocks[team.ahead(-round)], team.peerAhead(-1), all);
    if (round < team.size() - 1) {
      builder.endRound();
    }
  }
  builder.copy(blocks[team.self()], own, all);
  builder.endRound();
}

}  // namespace regloo
