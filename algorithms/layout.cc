#include "algorithms/layout.h"

#include <numeric>

namespace regloo {

Layout::Layout(const SegmentView& view, const Team& order) {
  const size_t size = order.size();
  const gloo::Call& call = view.call;
  const size_t uneven = hasSharedCounts(call.collective) ? view.topology.size() : 0;
  const std::span<size_t> tables = view.schedule.workspace(3 * size + 1 + uneven);
  runEnds_ = tables.subspan(0, size);
  runOffsets_ = tables.subspan(size, size);
  cuts_ = tables.subspan(2 * size, size + 1);
  const std::span<size_t> unevenOffsets = tables.last(uneven);
  std::exclusive_scan(call.counts, call.counts + uneven, unevenOffsets.begin(), size_t{0});

  size_t runs = 0;
  size_t runEndOffset = 0;
  cuts_[0] = 0;
  for (int member = 0; member < order.size(); member++) {
    const int rank = order.rankOf(member);
    const Range slice = view.slice(rank);
    cuts_[member + 1] = cuts_[member] + slice.count();
    if (rank == view.rank) {
      ownPosition_ = cuts_[member];
      ownOffset_ = slice.begin;
    }
    if (slice.count() == 0) {
      continue;
    }
    const size_t blockOffset = uneven != 0 ? unevenOffsets[rank] : rank * call.count;
    if (runs == 0 || blockOffset + slice.begin != runEndOffset) {
      runOffsets_[runs++] = blockOffset + slice.begin;
    }
    runEnds_[runs - 1] = cuts_[member + 1];
    runEndOffset = blockOffset + slice.end;
  }
  runEnds_ = runEnds_.first(runs);
  runOffsets_ = runOffsets_.first(runs);
}

}  // namespace regloo
