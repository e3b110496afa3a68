#pragma once

// A fold combines any number of sources in a wider type, and rounds once. It serves what two
// operands at a time would get wrong: every average, and sums and products of half types.

#include <cstddef>

#include "gloo/data_type.h"
#include "gloo/short_names.h"

namespace regloo {

/// How the steps of one call combine elements.
struct Arithmetic {
  gloo::DataType type = gloo::DataType::Opaque;
  gloo::Op op = gloo::Op::Sum;
  int ranks = 1;  ///< The divisor of an average.
  /// Whether partial results have `gloo::detail::wideSizeOf(type)` bytes. Those of an integer
  /// average must.
  bool wide = false;
};

/// Whether a step needs a fold. Two halves are rounded only once without one.
constexpr bool needsFold(const Arithmetic& arithmetic, size_t sourceCount) {
  const bool rounds = gloo::detail::isHalf(arithmetic.type) &&
                      (arithmetic.op == gloo::Op::Sum || arithmetic.op == gloo::Op::Product);
  return arithmetic.op == gloo::Op::Avg || (rounds && (sourceCount > 2 || arithmetic.wide));
}

// In both of these, `partial` is the number of ranks in a partial result, from 2 to one less than
// all. It is 0 for one rank's input and for the final result.

struct FoldSource {
  const char* data;
  int partial = 0;
};

struct FoldResult {
  char* data;  ///< May be that of a source of the same width.
  int partial = 0;
};

/// Combines `count` elements of two or more sources, left to right, at any alignment. Every CPU and
/// GPU gives the same bits.
using FoldKernel = void (*)(const Arithmetic& arithmetic, FoldResult result,
                            const FoldSource* sources, size_t sourceCount, size_t count);

}  // namespace regloo
