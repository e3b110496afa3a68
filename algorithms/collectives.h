#pragma once

#include "algorithms/patterns/patterns.h"
#include "gloo/call.h"

// The collectives over one team, put together from patterns. The algorithm is one that
// `algorithmsFor` lists, other than `Hierarchical`. Places mean what they do in patterns.h.

namespace regloo {

void allreduce(const Builder& builder, const Team& team, Method method, Range range, Place source,
               Place result);
void reduce(const Builder& builder, const Team& team, Method method, Range range, Place source,
            Place sum);
void broadcast(const Builder& builder, const Team& team, gloo::AlgorithmKind algorithm, Range range,
               Place source, Place result);
void reduceScatter(const Builder& builder, const Team& team, Method method, const Blocks& blocks,
                   const ReductionPlaces& places);
void allgather(const Builder& builder, const Team& team, Method method, const Blocks& blocks,
               Place own, Place all);

/// The tree that `Direct`, `Ring` or `Tree` stands for in a rooted collective.
TreeShape shapeOf(gloo::AlgorithmKind algorithm);

}  // namespace regloo
