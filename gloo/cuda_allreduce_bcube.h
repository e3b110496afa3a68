#pragma once

#include <memory>
#include <vector>

#include "gloo/cuda_buffers.h"
#include "gloo/cuda_workspace.h"

GLOO_NAMESPACE_BEGIN

/// Reduces all GPU buffers of all ranks in place, in groups of the context's `base`. Of a function
/// that is not built in, the host half runs, on copies in pinned memory.
/// `detail::CudaBuffers` says how it is ordered with `streams`.
template <typename T, typename W = CudaHostWorkspace<T>>
class CudaAllreduceBcube : public detail::Prepared<Algorithm> {
 public:
  CudaAllreduceBcube(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                     const int count, const std::vector<cudaStream_t>& streams = {},
                     const CudaReductionFunction<T>* fn = CudaReductionFunction<T>::sum)
      : Prepared(context,
                 detail::PreparedCall::allreduce(context, regloo_api::AlgorithmKind::Bcube,
                                                 detail::cudaOperands(ptrs, count, streams, fn))) {}
};

GLOO_NAMESPACE_END
