#pragma once

#include <memory>

#include "gloo/barrier.h"
#include "gloo/prepared_call.h"

GLOO_NAMESPACE_BEGIN

/// A barrier in which all ranks report to a root, and it releases them, over a tree.
class GLOO_API BarrierAllToOne : public detail::Prepared<Barrier> {
 public:
  explicit BarrierAllToOne(const std::shared_ptr<Context>& context, int rootRank = 0)
      : Prepared(context, detail::PreparedCall::barrier(context, regloo_api::AlgorithmKind::Tree,
                                                        rootRank)) {}
};

GLOO_NAMESPACE_END
