#pragma once

#include <memory>

#include "gloo/algorithm.h"
#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class BarrierOptions;

/// Returns once every rank has called it. It does not flush or order other operations.
GLOO_API void barrier(BarrierOptions& opts);

class GLOO_API BarrierOptions : public detail::Options {
 public:
  explicit BarrierOptions(const std::shared_ptr<Context>& context)
      : Options(context, regloo_api::CollectiveKind::Barrier) {}

 private:
  friend void barrier(BarrierOptions& opts);
};

/// The base of the class-style barriers.
class GLOO_API Barrier : public Algorithm {
 public:
  explicit Barrier(const std::shared_ptr<Context>& context) : Algorithm(context) {}
};

GLOO_NAMESPACE_END
