#pragma once

#include <span>

#include "gloo/call.h"

namespace regloo {

/// `gloo::algorithmsFor`, without allocating.
std::span<const gloo::AlgorithmKind> algorithmsOf(gloo::CollectiveKind collective);

/// Throws `EnforceNotMet` unless the algorithm that a call forces can run it.
void checkForcedAlgorithm(const gloo::Call& call);

}  // namespace regloo
