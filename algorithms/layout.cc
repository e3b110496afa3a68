#include "algorithms/layout.h"

namespace regloo {

Layout::Layout(const Pass& pass, const Team& order) {
  const size_t size = order.size();
  const std::span<size_t> tables = pass.schedule.workspace(4 * size + 1);
  const std::span<size_t> blockOffsets = tables.subspan(0, size);
  runEnds_ = tables.subspan(size, size);
  runOffsets_ = tables.subspan(2 * size, size);
  cuts_ = tables.subspan(3 * size);

  size_t offset = 0;
  for (int rank = 0; rank < order.size(); rank++) {
    blockOffsets[rank] = offset;
    offset += blockCount(pass.call, rank);
  }

  size_t runs = 0;
  size_t runEndOffset = 0;
  cuts_[0] = 0;
  for (int member = 0; member < order.size(); member++) {
    const int rank = order.rankOf(member);
    const Range slice = pass.slice(rank);
    cuts_[member + 1] = cuts_[member] + slice.count();
    if (rank == pass.rank) {
      ownPosition_ = cuts_[member];
      ownOffset_ = slice.begin;
    }
    if (slice.count() == 0) {
      continue;
    }
    if (runs == 0 || blockOffsets[rank] + slice.begin != runEndOffset) {
      runOffsets_[runs++] = blockOffsets[rank] + slice.begin;
    }
    runEnds_[runs - 1] = cuts_[member + 1];
    runEndOffset = blockOffsets[rank] + slice.end;
  }
  runEnds_ = runEnds_.first(runs);
  runOffsets_ = runOffsets_.first(runs);
}

}  // namespace regloo
