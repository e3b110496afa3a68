// Bruck's all-to-all: ceil(log2 P) (a + n/2 b) at most, and two local copies of what it sends.
//
// A block that must travel d ranks forward makes one hop for each bit of d. All ranks do alike, so
// a rank always holds exactly one block for each d, and those with the round's bit set leave in one
// message. Between hops, block d waits in the output where the last one will stay: at rank - d.

#include "algorithms/patterns.h"

namespace regloo {

void bruckAlltoall(const Pass& pass) {
  const Team world(pass.topology.size(), pass.rank);
  const Range slice = pass.slice(pass.rank);
  const size_t count = slice.count();
  const auto offsetAhead = [&](int distance) {
    return world.ahead(distance) * pass.call.count + slice.begin;
  };
  Schedule& schedule = pass.schedule;

  schedule.step(count).from(input(offsetAhead(0))).to(output(offsetAhead(0)));
  for (int hop = 1; hop < world.size(); hop *= 2) {
    const auto nextWithBit = [hop](int distance) { return (distance + 1) | hop; };
    size_t packed = 0;
    for (int distance = hop; distance < world.size(); distance = nextWithBit(distance)) {
      const bool hasMoved = distance % hop != 0;
      const Operand from = hasMoved ? output(offsetAhead(-distance)) : input(offsetAhead(distance));
      schedule.step(count).from(from).to(scratch(packed));
      packed += count;
    }
    schedule.endRound();

    schedule.step(packed).from(scratch(0)).to(world.peerAhead(hop));
    schedule.step(packed).from(world.peerAhead(-hop)).to(scratch(packed));
    schedule.endRound();

    for (int distance = hop; distance < world.size(); distance = nextWithBit(distance)) {
      schedule.step(count).from(scratch(packed)).to(output(offsetAhead(-distance)));
      packed += count;
    }
    schedule.endRound();
  }
  schedule.endRound();
}

}  // namespace regloo
