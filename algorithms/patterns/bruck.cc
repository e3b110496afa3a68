// Bruck's all-to-all: ceil(log2 P) (a + n/2 b) at most, and two local copies of what it sends.
//
// A block that must travel d ranks forward makes one hop for each bit of d. All ranks do alike, so
// a rank always holds exactly one block for each d, and those with the round's bit set leave in one
// message. Between hops, block d waits in the output where the last one will stay: at rank - d.
// Blocks are packed from the farthest down, so that neighbours in the output take one copy, and all
// rounds together have O(P) steps. Blocks travel independently, so a batch is a range of d.

#include "algorithms/patterns/patterns.h"

namespace regloo {
namespace {

/// Adds copies to a round, and joins those that continue one another.
class Copier {
 public:
  explicit Copier(Schedule& schedule) : schedule_(schedule) {}

  void copy(size_t count, Operand from, Operand to) {
    if (from != Operand{from_.kind, from_.index + count_} ||
        to != Operand{to_.kind, to_.index + count_}) {
      flush();
      from_ = from;
      to_ = to;
    }
    count_ += count;
  }

  void endRound() {
    flush();
    schedule_.endRound();
  }

 private:
  void flush() {
    if (count_ > 0) {
      schedule_.step(count_).from(from_).to(to_);
    }
    count_ = 0;
  }

  Schedule& schedule_;
  size_t count_ = 0;
  Operand from_{};
  Operand to_{};
};

}  // namespace

void bruckAlltoall(const SegmentView& view) {
  const Team world(view.topology.size(), view.rank);
  const Range slice = view.slice(view.rank);
  const size_t count = slice.count();
  const auto offsetAhead = [&](int distance) {
    return world.ahead(distance) * view.call.count + slice.begin;
  };
  Schedule& schedule = view.schedule;
  Copier copier(schedule);
  const int batchSize = divideRoundingUp(world.size(), view.plan.batches);
  const int nearest = view.batch() * batchSize;
  const int farthest = std::min(nearest + batchSize, world.size()) - 1;

  if (nearest == 0) {
    copier.copy(count, input(offsetAhead(0)), output(offsetAhead(0)));
  }
  for (int hop = 1; hop < world.size(); hop *= 2) {
    size_t packed = 0;
    const auto forEachHopping = [&](auto visit) {
      for (int distance = farthest; distance >= std::max(hop, nearest); distance--) {
        if ((distance & hop) != 0) {
          visit(distance, scratch(packed));
          packed += count;
        }
      }
      copier.endRound();
    };

    forEachHopping([&](int distance, Operand slot) {
      const bool hasMoved = distance % hop != 0;
      copier.copy(count, hasMoved ? output(offsetAhead(-distance)) : input(offsetAhead(distance)),
                  slot);
    });
    schedule.step(packed).from(scratch(0)).to(world.peerAhead(hop));
    schedule.step(packed).from(world.peerAhead(-hop)).to(scratch(packed));
    schedule.endRound();
    forEachHopping([&](int distance, Operand slot) {
      copier.copy(count, slot, output(offsetAhead(-distance)));
    });
  }
  copier.endRound();
}

}  // namespace regloo
