#pragma once

#include <memory>
#include <vector>

#include "gloo/cuda_buffers.h"
#include "gloo/cuda_workspace.h"

GLOO_NAMESPACE_BEGIN

/// Copies the root's `ptrs[rootPointerRank]` to all GPU buffers of all ranks.
/// `detail::CudaBuffers` says how it is ordered with `streams`.
template <typename T, typename W = CudaHostWorkspace<T>>
class CudaBroadcastOneToAll : public detail::Prepared<Algorithm> {
 public:
  CudaBroadcastOneToAll(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                        int count, int rootRank = 0, int rootPointerRank = 0,
                        const std::vector<cudaStream_t>& streams = {})
      : Prepared(context, detail::PreparedCall::broadcast(
                              context, detail::onGpus(detail::Operands(ptrs, count), streams),
                              rootRank, rootPointerRank)) {}
};

GLOO_NAMESPACE_END
