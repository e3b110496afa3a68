// Direct exchanges: a + n b, with up to P - 1 messages at once. Every block goes straight to the
// rank that needs it, so a rank need know no counts but its own. Each rank starts with the next
// one, so that they do not all press on the same peer.

#include <numeric>

#include "algorithms/patterns.h"

namespace regloo {
namespace {

/// Visits the block of each other rank, at `offset` in a packed buffer, and returns this rank's.
template <typename Visit>
size_t forEachOtherBlock(const Pass& pass, const size_t* counts, Visit visit) {
  const Team world(pass.topology.size(), pass.rank);
  const size_t ownOffset = std::accumulate(counts, counts + pass.rank, size_t{0});
  size_t offset = ownOffset + counts[pass.rank];
  for (int distance = 1; distance < world.size(); distance++) {
    const int rank = world.ahead(distance);
    offset = rank == 0 ? 0 : offset;
    visit(rank, offset);
    offset += counts[rank];
  }
  return ownOffset;
}

/// Receives a block from every other rank, and copies this rank's from `own`.
void collect(const Pass& pass, const size_t* counts, Operand own) {
  const size_t ownOffset = forEachOtherBlock(pass, counts, [&](int rank, size_t offset) {
    pass.schedule.step(counts[rank]).from(peer(rank)).to(output(offset));
  });
  pass.schedule.step(counts[pass.rank]).from(own).to(output(ownOffset));
}

}  // namespace

void directAlltoall(const Pass& pass) {
  const Team world(pass.topology.size(), pass.rank);
  const Range slice = pass.slice(pass.rank);
  const auto offsetOf = [&](int rank) { return rank * pass.call.count + slice.begin; };
  Schedule& schedule = pass.schedule;
  for (int distance = 1; distance < world.size(); distance++) {
    const int rank = world.ahead(distance);
    schedule.step(slice.count()).from(input(offsetOf(rank))).to(peer(rank));
  }
  schedule.step(slice.count()).from(input(offsetOf(pass.rank))).to(output(offsetOf(pass.rank)));
  for (int distance = 1; distance < world.size(); distance++) {
    const int rank = world.ahead(-distance);
    schedule.step(slice.count()).from(peer(rank)).to(output(offsetOf(rank)));
  }
  schedule.endRound();
}

void directAlltoallv(const Pass& pass) {
  const size_t* counts = pass.call.counts;
  const size_t ownOffset = forEachOtherBlock(pass, counts, [&](int rank, size_t offset) {
    pass.schedule.step(counts[rank]).from(input(offset)).to(peer(rank));
  });
  collect(pass, pass.call.receiveCounts, input(ownOffset));
  pass.schedule.endRound();
}

void directGatherv(const Pass& pass) {
  if (pass.rank == pass.call.root) {
    collect(pass, pass.call.counts, input(0));
  } else {
    pass.schedule.step(pass.call.count).from(input(0)).to(peer(pass.call.root));
  }
  pass.schedule.endRound();
}

}  // namespace regloo
