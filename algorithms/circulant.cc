// Circulant reduce-scatter of radix k: ceil(log_k P) a + (P - 1)/P n (b + g), with k - 1 messages
// at once each round. The allgather is its mirror image, without g. Radix 2 is Träff's form of
// halving and doubling; radix P is the direct exchange.
//
// Each member holds partial sums for a window of blocks that starts at its own and is at first P
// wide. A round cuts the window into at most k strides. The member keeps the first, and hands each
// of the others to the member at which it starts, in whose first stride it lies. A partial sum thus
// always moves whole to one member, so none is lost or repeated, and when the windows are 1 wide
// all sums of a block are at its owner. Each of the other P - 1 blocks has been sent once.

#include <algorithm>

#include "algorithms/patterns.h"

namespace regloo {
namespace {

/// One round, between windows `width` and `stride` wide.
class Round {
 public:
  Round(const Builder& builder, const Team& team, const Blocks& blocks, int width, int radix)
      : builder_(builder),
        team_(team),
        blocks_(blocks),
        stride_(divideRoundingUp(width, radix)),
        partners_((width - 1) / stride_),
        lastStride_(width - partners_ * stride_) {}

  int stride() const { return stride_; }

  /// Visits the runs of the strides after the first, with the partner at which each starts.
  template <typename Visit>
  void forEachFarRun(Visit visit) const {
    for (int partner = 1; partner <= partners_; partner++) {
      const int start = partner * stride_;
      const auto visitRun = [&](Run run) { visit(run, team_.peerAhead(start)); };
      forEachRun(start, lastStride_, visitRun);
      if (partner < partners_) {
        forEachRun(start + lastStride_, stride_ - lastStride_, visitRun);
      }
    }
  }

  /// Visits the runs of the first stride, with how many partners behind have them in their
  /// windows. The last stride may be short, so the farthest partner may lack some.
  template <typename Visit>
  void forEachNearRun(Visit visit) const {
    forEachRun(0, lastStride_, [&](Run run) { visit(run, partners_); });
    forEachRun(lastStride_, stride_ - lastStride_, [&](Run run) { visit(run, partners_ - 1); });
  }

  Operand partnerBehind(int partner) const { return team_.peerAhead(-partner * stride_); }

 private:
  /// Visits `count` blocks from `start` in the window, which may wrap round the end of the vector.
  template <typename Visit>
  void forEachRun(int start, int count, Visit visit) const {
    if (count == 0) {
      return;
    }
    const int first = team_.ahead(start);
    const int end = first + count;
    builder_.forEachRun(blocks_.between(first, std::min(end, team_.size())), visit);
    if (end > team_.size()) {
      builder_.forEachRun(blocks_.between(0, end - team_.size()), visit);
    }
  }

  const Builder& builder_;
  const Team& team_;
  const Blocks& blocks_;
  int stride_;
  int partners_;
  int lastStride_;
};

/// The width that the reduce-scatter's windows have just before they shrink to `stride`.
int widthBefore(int stride, int size, int radix) {
  int width = size;
  while (divideRoundingUp(width, radix) > stride) {
    width = divideRoundingUp(width, radix);
  }
  return width;
}

}  // namespace

void circulantReduceScatter(const Builder& builder, const Team& team, int radix,
                            const Blocks& blocks, const ReductionPlaces& places) {
  Place from = places.source;
  for (int width = team.size(); width > 1;) {
    const Round round(builder, team, blocks, width, radix);
    width = round.stride();
    const Place to = width == 1 ? places.result : places.partial;
    round.forEachFarRun(
        [&](Run run, Operand partner) { builder.step(run.count).from(from.at(run)).to(partner); });
    round.forEachNearRun([&](Run run, int partners) {
      if (partners == 0 && from == to) {
        return;
      }
      Schedule& step = builder.step(run.count).from(from.at(run));
      for (int partner = 1; partner <= partners; partner++) {
        step.from(round.partnerBehind(partner));
      }
      step.to(to.at(run));
    });
    builder.endRound();
    from = to;
  }
  builder.copy(blocks[team.self()], from, places.result);  // Only a team of one has work left.
  builder.endRound();
}

void circulantAllgather(const Builder& builder, const Team& team, int radix, const Blocks& blocks,
                        Place own, Place all) {
  Place from = own;
  for (int width = 1; width < team.size();) {
    width = widthBefore(width, team.size(), radix);
    const Round round(builder, team, blocks, width, radix);
    round.forEachNearRun([&](Run run, int partners) {
      if (partners == 0) {
        return;
      }
      Schedule& step = builder.step(run.count).from(from.at(run));
      for (int partner = 1; partner <= partners; partner++) {
        step.to(round.partnerBehind(partner));
      }
    });
    builder.copy(blocks[team.self()], from, all);
    round.forEachFarRun(
        [&](Run run, Operand partner) { builder.step(run.count).from(partner).to(all.at(run)); });
    builder.endRound();
    from = all;
  }
  builder.copy(blocks[team.self()], from, all);  // Only a team of one has work left.
  builder.endRound();
}

}  // namespace regloo
