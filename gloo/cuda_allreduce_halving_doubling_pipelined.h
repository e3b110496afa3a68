#pragma once

#include <memory>
#include <vector>

#include "gloo/cuda_allreduce_halving_doubling.h"

GLOO_NAMESPACE_BEGIN

/// The same algorithm as CudaAllreduceHalvingDoubling.
template <typename T, typename W = CudaHostWorkspace<T>>
class CudaAllreduceHalvingDoublingPipelined : public CudaAllreduceHalvingDoubling<T, W> {
 public:
  CudaAllreduceHalvingDoublingPipelined(const std::shared_ptr<Context>& context,
                                        const std::vector<T*>& ptrs, const int count,
                                        const std::vector<cudaStream_t>& streams = {})
      : CudaAllreduceHalvingDoubling<T, W>(context, ptrs, count, streams, true) {}
};

GLOO_NAMESPACE_END
