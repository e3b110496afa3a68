#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "algorithms/blocks.h"
#include "algorithms/segment_view.h"
#include "algorithms/team.h"

namespace regloo {

/// Elements that are consecutive both in a pattern's vector and in the caller's larger buffer.
struct Run {
  size_t position;
  size_t offset;
  size_t count;
};

/// The part of a buffer where a rank keeps a pattern's vector, or some of it.
class Place {
 public:
  /// The caller's larger buffer, where each run is at its own offset.
  static Place whole(Operand::Kind buffer) { return {buffer, false, 0}; }
  /// Holds positions in order, with `position` at `start`.
  static Place packed(Operand start, size_t position) {
    return {start.kind, true, start.index - position};
  }

  Operand at(Run run) const {
    if (run.count == 0) {
      return {buffer_, 0};
    }
    return {buffer_, packed_ ? run.position + shift_ : run.offset};
  }
  /// For the collectives on one vector, where positions are offsets.
  Operand at(Range range) const { return at(Run{range.begin, range.begin, range.count()}); }

  bool operator==(const Place&) const = default;

 private:
  Place(Operand::Kind buffer, bool packed, size_t shift)
      : buffer_(buffer), packed_(packed), shift_(shift) {}

  Operand::Kind buffer_;
  bool packed_;
  size_t shift_;  ///< Modulo 2^64.
};

/// Strings one segment's slices of the blocks into one vector, in an order that suits a pattern,
/// and remembers where each came from. Its tables live in the schedule's workspace.
class Layout {
 public:
  /// `order` has the ranks whose blocks the segment covers, and this one need not be among them.
  Layout(const SegmentView& view, const Team& order);

  /// Where each slice starts, in the given order, and where the last one ends.
  std::span<const size_t> cuts() const { return cuts_; }
  size_t runCount() const { return runOffsets_.size(); }

  /// The caller's smaller buffer, which holds this rank's block.
  Place own(Operand::Kind buffer) const {
    return Place::packed({buffer, ownOffset_}, ownPosition_);
  }

  /// Visits the runs that make up a range, which must not be empty.
  template <typename Visit>
  void forEachRun(Range range, Visit visit) const {
    size_t run = std::upper_bound(runEnds_.begin(), runEnds_.end(), range.begin) - runEnds_.begin();
    for (size_t position = range.begin; position < range.end; run++) {
      const size_t start = run == 0 ? 0 : runEnds_[run - 1];
      const size_t end = std::min(range.end, runEnds_[run]);
      visit(Run{position, runOffsets_[run] + (position - start), end - position});
      position = end;
    }
  }

 private:
  std::span<size_t> cuts_;
  std::span<size_t> runEnds_;
  std::span<size_t> runOffsets_;
  size_t ownPosition_ = 0;
  size_t ownOffset_ = 0;
};

}  // namespace regloo
