#pragma once

#include <memory>
#include <vector>

#include "gloo/algorithm.h"
#include "gloo/prepared_call.h"

GLOO_NAMESPACE_BEGIN

/// Reduces this rank's buffers in place. Other ranks take no part.
template <typename T>
class AllreduceLocal : public detail::Prepared<Algorithm> {
 public:
  AllreduceLocal(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                 const int count, const ReductionFunction<T>* fn = ReductionFunction<T>::sum)
      : Prepared(context,
                 detail::PreparedCall::allreduceLocal(context, detail::Operands(ptrs, count, fn))) {
  }
};

GLOO_NAMESPACE_END
