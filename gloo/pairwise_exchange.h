#pragma once

#include <memory>

#include "gloo/algorithm.h"
#include "gloo/prepared_call.h"

GLOO_NAMESPACE_BEGIN

/// Makes traffic for benchmarks: swaps `numBytes / numDestinations` bytes of its own memory with
/// each of rank XOR 1, 2, 4 and so on, if there is such a rank. The size must be even, and
/// `numDestinations` from 1 to its base-2 logarithm.
class GLOO_API PairwiseExchange : public detail::Prepared<Algorithm> {
 public:
  explicit PairwiseExchange(const std::shared_ptr<Context>& context, const int numBytes,
                            const int numDestinations)
      : Prepared(context,
                 detail::PreparedCall::pairwiseExchange(context, numBytes, numDestinations)) {}
};

GLOO_NAMESPACE_END
