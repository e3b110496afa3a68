#pragma once

#include <memory>
#include <vector>

#include "gloo/algorithm.h"
#include "gloo/prepared_call.h"

GLOO_NAMESPACE_BEGIN

/// Reduces all buffers of all ranks in place, around a ring.
template <typename T>
class AllreduceRingChunked : public detail::Prepared<Algorithm> {
 public:
  AllreduceRingChunked(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                       const int count, const ReductionFunction<T>* fn = ReductionFunction<T>::sum)
      : Prepared(context, detail::PreparedCall::allreduce(context, regloo_api::AlgorithmKind::Ring,
                                                          detail::Operands(ptrs, count, fn))) {}
};

GLOO_NAMESPACE_END
