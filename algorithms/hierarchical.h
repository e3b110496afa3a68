#pragma once

#include "algorithms/layout.h"
#include "algorithms/segment_view.h"

// Collectives composed of one within each host and one across hosts.

namespace regloo {

void hierarchicalAllreduce(const SegmentView& view, Range range, Place source, Place result);
void hierarchicalReduce(const SegmentView& view, Range range, Place source, Place sum);
void hierarchicalBroadcast(const SegmentView& view, Range range, Place source, Place result);

// What the last two do with large data.
void pipelinedReduce(const SegmentView& view, int rails, Range range);
void pipelinedBroadcast(const SegmentView& view, int rails, Range range);

void hierarchicalReduceScatter(const SegmentView& view);
void hierarchicalAllgather(const SegmentView& view);
void hierarchicalGather(const SegmentView& view);
void hierarchicalScatter(const SegmentView& view);

}  // namespace regloo
