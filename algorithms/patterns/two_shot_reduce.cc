// A reduce in which every element is summed in one step: 2 a + n (b + g).
//
// The members other than the root each take a block, reduce it from all members, and stream the
// result to the root. So every member sends and receives the length of the vector once, as in a
// chain. It is one round, and the root's link is busy both ways at once.

#include "algorithms/patterns/patterns.h"

namespace regloo {

void twoShotReduce(const Builder& builder, const Team& team, Range range, Place source, Place sum) {
  const Blocks blocks = builder.cut(range, team.size() - 1).spreadOut(1, 1);
  const int own = team.ranksAt(team.self());
  const int all = team.ranksIn(0, team.size());
  for (int distance = 1; distance < team.size(); distance++) {
    const int member = team.ahead(distance);
    if (member != 0) {
      builder.moving(own).send(blocks[member], source, team.peerAt(member));
    }
    if (team.self() == 0) {
      builder.moving(all).receive(blocks[member], team.peerAt(member), sum);
      builder.trail(own, all);
    }
  }
  if (team.self() != 0) {
    const Range block = blocks[team.self()];
    Schedule& step = builder.step(block.count());
    for (int member = 0; member < team.size(); member++) {
      step.from(member == team.self() ? builder.sumAt(source, block, own)
                                      : builder.sumFrom(team.peerAt(member), team.ranksAt(member)));
    }
    step.to(builder.sumAt(sum, block, all)).to(team.peerAt(0));
  }
  builder.endRound();
}

}  // namespace regloo
