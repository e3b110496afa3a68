#pragma once

#include <memory>
#include <vector>

#include "gloo/cuda_buffers.h"

GLOO_NAMESPACE_BEGIN

/// Sums this rank's GPU buffers in place. Other ranks take no part.
/// `detail::CudaBuffers` says how it is ordered with `streams`.
template <typename T>
class CudaAllreduceLocal : public detail::Prepared<Algorithm> {
 public:
  CudaAllreduceLocal(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                     const int count, const std::vector<cudaStream_t>& streams = {})
      : Prepared(context, detail::PreparedCall::allreduceLocal(
                              context, detail::cudaOperands(ptrs, count, streams,
                                                            CudaReductionFunction<T>::sum))) {}
};

GLOO_NAMESPACE_END
