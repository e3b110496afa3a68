#pragma once

#include <memory>
#include <vector>

#include "gloo/algorithm.h"
#include "gloo/prepared_call.h"

GLOO_NAMESPACE_BEGIN

/// Reduces all buffers of all ranks, and splits the result as `recvElems` says. A rank's share
/// lands at the start of each of its buffers; the rest is scratch.
template <typename T>
class ReduceScatterHalvingDoubling : public detail::Prepared<Algorithm> {
 public:
  ReduceScatterHalvingDoubling(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                               const int count, const std::vector<int>& recvElems,
                               const ReductionFunction<T>* fn = ReductionFunction<T>::sum)
      : Prepared(context, detail::PreparedCall::reduceScatter(
                              context, detail::Operands(ptrs, count, fn), recvElems)) {}
};

GLOO_NAMESPACE_END
