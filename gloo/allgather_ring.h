#pragma once

#include <memory>
#include <vector>

#include "gloo/algorithm.h"
#include "gloo/prepared_call.h"

GLOO_NAMESPACE_BEGIN

/// Gives the output all inputs of all ranks, ordered by rank and then by input.
template <typename T>
class AllgatherRing : public detail::Prepared<Algorithm> {
 public:
  AllgatherRing(const std::shared_ptr<Context>& context, const std::vector<const T*>& inPtrs,
                T* outPtr, int count)
      : Prepared(context, detail::PreparedCall::allgather(context, detail::Operands(inPtrs, count),
                                                          outPtr)) {}
};

GLOO_NAMESPACE_END
