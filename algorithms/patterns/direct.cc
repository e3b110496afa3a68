// Direct exchanges: a + n b, with up to P - 1 messages at once. Every block goes straight to the
// rank that needs it, so a rank need know no counts but its own. Each rank starts with the next
// one, so that they do not all press on the same peer.

#include <numeric>

#include "algorithms/patterns/patterns.h"

namespace regloo {
namespace {

/// Visits the block of each other rank, at `offset` in a packed buffer, and returns this rank's.
template <typename Visit>
size_t forEachOtherBlock(const SegmentView& view, const size_t* counts, Visit visit) {
  const Team world(view.topology.size(), view.rank);
  const size_t ownOffset = std::accumulate(counts, counts + view.rank, size_t{0});
  size_t offset = ownOffset + counts[view.rank];
  for (int distance = 1; distance < world.size(); distance++) {
    const int rank = world.ahead(distance);
    offset = rank == 0 ? 0 : offset;
    visit(rank, offset);
    offset += counts[rank];
  }
  return ownOffset;
}

/// Receives a block from every other rank, and copies this rank's from `own`.
void collect(const SegmentView& view, const size_t* counts, Operand own) {
  const size_t ownOffset = forEachOtherBlock(view, counts, [&](int rank, size_t offset) {
    view.schedule.step(counts[rank]).from(peer(rank)).to(output(offset));
  });
  view.schedule.step(counts[view.rank]).from(own).to(output(ownOffset));
}

}  // namespace

void directAlltoall(const SegmentView& view) {
  const Team world(view.topology.size(), view.rank);
  const Range slice = view.slice(view.rank);
  const auto offsetOf = [&](int rank) { return rank * view.call.count + slice.begin; };
  Schedule& schedule = view.schedule;
  for (int distance = 1; distance < world.size(); distance++) {
    const int rank = world.ahead(distance);
    schedule.step(slice.count()).from(input(offsetOf(rank))).to(peer(rank));
  }
  schedule.step(slice.count()).from(input(offsetOf(view.rank))).to(output(offsetOf(view.rank)));
  for (int distance = 1; distance < world.size(); distance++) {
    const int rank = world.ahead(-distance);
    schedule.step(slice.count()).from(peer(rank)).to(output(offsetOf(rank)));
  }
  schedule.endRound();
}

void directAlltoallv(const SegmentView& view) {
  const size_t* counts = view.call.counts;
  const size_t ownOffset = forEachOtherBlock(view, counts, [&](int rank, size_t offset) {
    view.schedule.step(counts[rank]).from(input(offset)).to(peer(rank));
  });
  collect(view, view.call.receiveCounts, input(ownOffset));
  view.schedule.endRound();
}

void directGatherv(const SegmentView& view) {
  if (view.rank == view.call.root) {
    collect(view, view.call.counts, input(0));
  } else {
    view.schedule.step(view.call.count).from(input(0)).to(peer(view.call.root));
  }
  view.schedule.endRound();
}

}  // namespace regloo
