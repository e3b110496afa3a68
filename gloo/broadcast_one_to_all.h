#pragma once

#include <memory>
#include <vector>

#include "gloo/algorithm.h"
#include "gloo/prepared_call.h"

GLOO_NAMESPACE_BEGIN

/// Copies the root's `ptrs[rootPointerRank]` to all buffers of all ranks.
template <typename T>
class BroadcastOneToAll : public detail::Prepared<Algorithm> {
 public:
  BroadcastOneToAll(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                    size_t count, int rootRank = 0, int rootPointerRank = 0)
      : Prepared(context, detail::PreparedCall::broadcast(context, detail::Operands(ptrs, count),
                                                          rootRank, rootPointerRank)) {}
};

GLOO_NAMESPACE_END
