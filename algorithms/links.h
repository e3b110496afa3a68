#pragma once

#include "algorithms/plan.h"

// How many connections an algorithm opens. Each costs a rank one descriptor.

namespace regloo {

/// A bound on the peers of the busiest of `size` ranks. `Bcube` and `Hierarchical`, which depend on
/// more than the size, get the trivial one.
int mostPeers(gloo::CollectiveKind collective, gloo::AlgorithmKind algorithm, int size);

/// The same for `Bcube`, if it takes so many rounds to reduce.
int mostBcubePeers(gloo::CollectiveKind collective, int radix, int rounds, int size);

/// Throws `EnforceNotMet` if the plan needs more connections than the ranks may have open files.
/// All ranks decide alike, so none is left waiting for a peer that cannot accept it.
void checkLinks(const gloo::Call& call, const Topology& topology, const Plan& plan);

}  // namespace regloo
