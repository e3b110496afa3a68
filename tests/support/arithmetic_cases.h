#pragma once

#include <cstddef>

#include "gloo/context.h"
#include "tests/support/random_calls.h"

// Reductions of values that careless arithmetic gets wrong. All ranks call these together. Each
// tries every reducing collective, on buffers that `place` makes, or else in host memory.
namespace regloo::test {

struct Trials {
  size_t bytes;  ///< Roughly, in each rank's input.
  bool everyAlgorithm = true;
  decltype(Sweep::place) place = nullptr;
};

/// Integer averages are exact, floating ones finite, and equal extreme values come back.
void checkAverages(gloo::Context& context, const Trials& trials);
/// For up to 16 ranks, and only with the automatic algorithm.
void checkHalvesRoundOnce(gloo::Context& context, Trials trials);
void checkMinAndMaxKeepNaN(gloo::Context& context, const Trials& trials);

}  // namespace regloo::test
