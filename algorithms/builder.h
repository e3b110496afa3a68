#pragma once

#include <cstddef>

#include "algorithms/layout.h"
#include "algorithms/schedule.h"

namespace regloo {

/// Turns a pattern's moves of ranges into steps. A range takes one step for each of its runs,
/// wherever this rank keeps it, so that sender and receiver cut it into the same messages.
class Builder {
 public:
  /// Without a layout, positions are offsets and every range is one run.
  explicit Builder(const SegmentView& view, const Layout* layout = nullptr)
      : schedule_(&view.schedule),
        layout_(layout),
        elementSize_(view.call.elementSize),
        groupSize_(view.topology.size()),
        partialSums_(view.plan.partialSums),
        quantises_(view.plan.quantises),
        firstPosition_(partialSums_ == PartialSums::Wide && !hasBlocks(view.call.collective)
                           ? view.slice(view.rank).begin
                           : 0) {}

  /// Whether the numbers of ranks that the methods below take are of any use.
  bool countsRanks() const { return partialSums_ != PartialSums::Plain; }

  /// A message with the sum of so many ranks.
  Operand sumFrom(Operand peer, int ranks) const { return {peer.kind, peer.index, partial(ranks)}; }
  /// Where a run of such a sum is kept. If it is too wide for `place`, that is in wide scratch.
  Operand sumAt(Place place, Run run, int ranks) const {
    const Operand usual = place.at(run);
    return isWide(ranks)
               ? Operand{Operand::Wide, run.count != 0 ? run.position - firstPosition_ : 0, ranks}
               : Operand{usual.kind, usual.index, partial(ranks)};
  }
  Operand sumAt(Place place, Range range, int ranks) const {
    return sumAt(place, Run{range.begin, range.begin, range.count()}, ranks);
  }
  /// Makes the step just added, which writes a sum of `written` ranks, trail the send of one of
  /// `sent`. Sums of different widths never share memory.
  void trail(int sent, int written) const {
    if (isWide(sent) == isWide(written)) {
      schedule_->trail();
    }
  }

  /// A builder whose `send`, `receive` and `copy` move sums of so many ranks.
  Builder moving(int ranks) const {
    Builder builder = *this;
    builder.moved_ = ranks;
    return builder;
  }

  Blocks cut(Range range, int parts) const {
    return {range, static_cast<size_t>(parts), elementSize_, quantises_};
  }

  /// An empty range is one empty run: ranks exchange messages whatever the counts.
  template <typename Visit>
  void forEachRun(Range range, Visit visit) const {
    if (layout_ == nullptr || range.count() == 0) {
      visit(Run{range.begin, range.begin, range.count()});
    } else {
      layout_->forEachRun(range, visit);
    }
  }

  Schedule& step(size_t count) const { return schedule_->step(count); }
  void endRound() const { schedule_->endRound(); }

  void send(Range range, Place from, Operand peer) const {
    forEachRun(range, [&](Run run) { step(run.count).from(at(from, run)).to(peer); });
  }
  void receive(Range range, Operand peer, Place to) const {
    forEachRun(range,
               [&](Run run) { step(run.count).from(sumFrom(peer, moved_)).to(at(to, run)); });
  }
  void copy(Range range, Place from, Place to) const {
    if (from != to && range.count() != 0 && !isWide(moved_)) {
      forEachRun(range, [&](Run run) { step(run.count).from(at(from, run)).to(at(to, run)); });
    }
  }

 private:
  int partial(int ranks) const {
    return countsRanks() && ranks > 1 && ranks < groupSize_ ? ranks : 0;
  }
  bool isWide(int ranks) const { return partialSums_ == PartialSums::Wide && partial(ranks) != 0; }
  Operand at(Place place, Run run) const { return sumAt(place, run, moved_); }

  Schedule* schedule_;
  const Layout* layout_;
  size_t elementSize_;
  int groupSize_;
  PartialSums partialSums_;
  bool quantises_;
  size_t firstPosition_;  ///< Of the segment, which wide scratch starts with.
  int moved_ = 1;
};

}  // namespace regloo
