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
#include <array>
#include <limits>
#include <utility>

#include "algorithms/patterns/patterns.h"

namespace regloo {
namespace {

/// The widths of the windows so far, from which follows whose contributions a partial sum has.
class History {
 public:
  History(const Builder& builder, const Team& team) : team_(team), counts_(builder.countsRanks()) {}

  /// Records a round that began with windows of this width.
  void add(int width) { widths_[rounds_++] = width; }

  /// The ranks in the sum at `offset` of a window `width` wide, which the member `behind` has now.
  int ranksAt(int behind, int offset, int width) const {
    return counts_ ? ranksAfter(rounds_, behind, offset, width) : 1;
  }

  /// The end of the blocks from `offset` in a stride whose sums are of the same members, in every
  /// stride of a window `width` wide. The end of each earlier window has left a seam.
  int nextSeam(int offset, int width, int stride) const {
    int next = stride;
    for (int round = counts_ ? 0 : rounds_; round <= rounds_; round++) {
      int seam = round < rounds_ ? widths_[round] : width;
      for (int later = round + 1; later <= rounds_; later++) {
        seam %= later < rounds_ ? widths_[later] : width;
      }
      seam %= stride;
      next = seam > offset ? std::min(next, seam) : next;
    }
    return next;
  }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): one level for each round.
  int ranksAfter(int rounds, int behind, int offset, int width) const {
    if (rounds == 0) {
      return team_.ranksAt(team_.ahead(-behind));
    }
    int ranks = 0;
    for (int start = 0; start + offset < widths_[rounds - 1]; start += width) {
      ranks += ranksAfter(rounds - 1, behind + start, start + offset, widths_[rounds - 1]);
    }
    return ranks;
  }

  const Team& team_;
  bool counts_;
  std::array<int, std::numeric_limits<int>::digits> widths_{};
  int rounds_ = 0;
};

/// One round, between windows `width` and `stride` wide.
class Round {
 public:
  Round(const Builder& builder, const Team& team, const Blocks& blocks, const History& history,
        int width, int radix)
      : builder_(builder),
        team_(team),
        blocks_(blocks),
        history_(history),
        width_(width),
        stride_(divideRoundingUp(width, radix)) {}

  int stride() const { return stride_; }

  /// Visits the runs of the strides after the first, with the partner at which each starts and an
  /// offset in the window.
  template <typename Visit>
  void forEachFarRun(Visit visit) const {
    for (int start = stride_; start < width_; start += stride_) {
      forEachRunOfStride(
          start, [&](Run run, int offset) { visit(run, team_.peerAhead(start), start + offset); });
    }
  }

  /// Visits the runs of the first stride, with how many partners behind have them in their windows
  /// and an offset. The last stride may be short, so the farthest partner may lack some.
  template <typename Visit>
  void forEachNearRun(Visit visit) const {
    forEachRunOfStride(
        0, [&](Run run, int offset) { visit(run, (width_ - 1 - offset) / stride_, offset); });
  }

  Operand partnerBehind(int partner) const { return team_.peerAhead(-partner * stride_); }
  /// The ranks in the sum that a partner behind, or with 0 this member, has for an offset of this
  /// member's window.
  int ranksFrom(int partner, int offset) const {
    return history_.ranksAt(partner * stride_, partner * stride_ + offset, width_);
  }

 private:
  template <typename Visit>
  void forEachRunOfStride(int start, Visit visit) const {
    for (int offset = 0; offset < std::min(stride_, width_ - start);) {
      const int seam = history_.nextSeam(offset, width_, stride_);
      forEachRun(start + offset, seam - offset, [&](Run run) { visit(run, offset); });
      offset = seam;
    }
  }

  /// Visits `count` blocks from `start` in the window, which may wrap round the end of the vector.
  template <typename Visit>
  void forEachRun(int start, int count, Visit visit) const {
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
  const History& history_;
  int width_;
  int stride_;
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
  History history(builder, team);
  for (int width = team.size(); width > 1;) {
    const Round round(builder, team, blocks, history, width, radix);
    const Place to = round.stride() == 1 ? places.result : places.partial;
    round.forEachFarRun([&](Run run, Operand partner, int offset) {
      builder.step(run.count)
          .from(builder.sumAt(from, run, round.ranksFrom(0, offset)))
          .to(partner);
    });
    round.forEachNearRun([&](Run run, int partners, int offset) {
      if (partners == 0 && from == to) {
        return;
      }
      int ranks = round.ranksFrom(0, offset);
      Schedule& step = builder.step(run.count).from(builder.sumAt(from, run, ranks));
      for (int partner = 1; partner <= partners; partner++) {
        const int theirs = round.ranksFrom(partner, offset);
        step.from(builder.sumFrom(round.partnerBehind(partner), theirs));
        ranks += theirs;
      }
      step.to(builder.sumAt(to, run, ranks));
    });
    history.add(std::exchange(width, round.stride()));
    builder.endRound();
    from = to;
  }
  builder.copy(blocks[team.self()], from, places.result);  // Only a team of one has work left.
  builder.endRound();
}

void circulantAllgather(const Builder& builder, const Team& team, int radix, const Blocks& blocks,
                        Place own, Place all) {
  Place from = own;
  const History none(builder, team);
  for (int width = 1; width < team.size();) {
    width = widthBefore(width, team.size(), radix);
    const Round round(builder, team, blocks, none, width, radix);
    round.forEachNearRun([&](Run run, int partners, int /*offset*/) {
      if (partners == 0) {
        return;
      }
      Schedule& step = builder.step(run.count).from(from.at(run));
      for (int partner = 1; partner <= partners; partner++) {
        step.to(round.partnerBehind(partner));
      }
    });
    builder.copy(blocks[team.self()], from, all);
    round.forEachFarRun([&](Run run, Operand partner, int /*offset*/) {
      builder.step(run.count).from(partner).to(all.at(run));
    });
    builder.endRound();
    from = all;
  }
  builder.copy(blocks[team.self()], from, all);  // Only a team of one has work left.
  builder.endRound();
}

}  // namespace regloo
