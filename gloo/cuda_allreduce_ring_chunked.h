#pragma once

#include <memory>
#include <vector>

#include "gloo/cuda_buffers.h"
#include "gloo/cuda_workspace.h"

GLOO_NAMESPACE_BEGIN

/// Sums all GPU buffers of all ranks in place. It is the same algorithm as CudaAllreduceRing.
/// `detail::CudaBuffers` says how it is ordered with `streams`.
template <typename T, typename W = CudaHostWorkspace<T>>
class CudaAllreduceRingChunked : public detail::Prepared<Algorithm> {
 public:
  CudaAllreduceRingChunked(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                           const int count, const std::vector<cudaStream_t>& streams = {})
      : Prepared(context,
                 detail::PreparedCall::allreduce(
                     context, regloo_api::AlgorithmKind::Ring,
                     detail::cudaOperands(ptrs, count, streams, CudaReductionFunction<T>::sum))) {}
};

GLOO_NAMESPACE_END
