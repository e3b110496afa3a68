#pragma once

#include <memory>

#include "gloo/barrier.h"
#include "gloo/prepared_call.h"

GLOO_NAMESPACE_BEGIN

/// A barrier in which every rank notifies every other.
class GLOO_API BarrierAllToAll : public detail::Prepared<Barrier> {
 public:
  explicit BarrierAllToAll(const std::shared_ptr<Context>& context)
      : Prepared(context,
                 detail::PreparedCall::barrier(context, regloo_api::AlgorithmKind::Direct, 0)) {}
};

GLOO_NAMESPACE_END
