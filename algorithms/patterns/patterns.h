#pragma once

#include <cstdint>

#include "algorithms/blocks.h"
#include "algorithms/builder.h"
#include "algorithms/segment_view.h"
#include "algorithms/team.h"

// The communication patterns. Each adds whole rounds for one member of a team, and any two of its
// places may be the same. Their files give costs in this notation: P members, n bytes in the whole
// vector, and a for the latency of a message, b to send a byte and g to reduce one.

namespace regloo {

/// A reduce-scatter reads `source`, keeps unfinished sums in `partial`, and leaves the member's
/// own block in `result`.
struct ReductionPlaces {
  Place source;
  Place partial;
  Place result;
};

// An allgather, a gather and a scatter move blocks between `own`, which has the member's block,
// and `all`, which has room for every block.

void ringReduceScatter(const Builder& builder, const Team& team, const Blocks& blocks,
                       const ReductionPlaces& places);
void ringAllgather(const Builder& builder, const Team& team, const Blocks& blocks, Place own,
                   Place all);

void circulantReduceScatter(const Builder& builder, const Team& team, int radix,
                            const Blocks& blocks, const ReductionPlaces& places);
void circulantAllgather(const Builder& builder, const Team& team, int radix, const Blocks& blocks,
                        Place own, Place all);

void doublingAllreduce(const Builder& builder, const Team& team, int radix, Range range,
                       Place source, Place result);

/// For a team of two or more. `sum` takes the result on the root, and one block of it on the
/// others.
void twoShotReduce(const Builder& builder, const Team& team, Range range, Place source, Place sum);

enum class TreeShape : uint8_t { Binomial, Star, Chain };

/// `sum` takes the result on the root, and partial sums on other members that have children.
void treeReduce(const Builder& builder, const Team& team, TreeShape shape, Range range,
                Place source, Place sum);
void treeBroadcast(const Builder& builder, const Team& team, TreeShape shape, Range range,
                   Place source, Place result);
void treeGather(const Builder& builder, const Team& team, TreeShape shape, const Blocks& blocks,
                Place own, Place all);
void treeScatter(const Builder& builder, const Team& team, TreeShape shape, const Blocks& blocks,
                 Place all, Place own);

// These are whole collectives, over all ranks.

void directAlltoall(const SegmentView& view);
void bruckAlltoall(const SegmentView& view);
void directAlltoallv(const SegmentView& view);
void directGatherv(const SegmentView& view);

}  // namespace regloo
