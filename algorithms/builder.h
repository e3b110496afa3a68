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
  explicit Builder(const Pass& pass, const Layout* layout = nullptr)
      : schedule_(&pass.schedule), layout_(layout), elementSize_(pass.call.elementSize) {}

  Blocks cut(Range range, int parts) const {
    return {range, static_cast<size_t>(parts), elementSize_};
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
    forEachRun(range, [&](Run run) { step(run.count).from(from.at(run)).to(peer); });
  }
  void receive(Range range, Operand peer, Place to) const {
    forEachRun(range, [&](Run run) { step(run.count).from(peer).to(to.at(run)); });
  }
  void copy(Range range, Place from, Place to) const {
    if (from != to && range.count() != 0) {
      forEachRun(range, [&](Run run) { step(run.count).from(from.at(run)).to(to.at(run)); });
    }
  }

 private:
  Schedule* schedule_;
  const Layout* layout_;
  size_t elementSize_;
};

}  // namespace regloo
