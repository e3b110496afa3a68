#pragma once

#include <memory>
#include <vector>

#include "gloo/cuda_buffers.h"
#include "gloo/cuda_workspace.h"

GLOO_NAMESPACE_BEGIN

/// Sums all GPU buffers of all ranks in place, by recursive halving and doubling.
/// `detail::CudaBuffers` says how it is ordered with `streams`.
template <typename T, typename W = CudaHostWorkspace<T>>
class CudaAllreduceHalvingDoubling : public detail::Prepared<Algorithm> {
 public:
  CudaAllreduceHalvingDoubling(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                               const int count, const std::vector<cudaStream_t>& streams = {},
                               bool /*pipelineBroadcastAndReduce*/ = false)
      : Prepared(context,
                 detail::PreparedCall::allreduce(
                     context, regloo_api::AlgorithmKind::HalvingDoubling,
                     detail::cudaOperands(ptrs, count, streams, CudaReductionFunction<T>::sum))) {}
};

GLOO_NAMESPACE_END
