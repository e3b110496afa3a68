#pragma once

#include <memory>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class ReduceOptions;

/// Reduces the inputs into the root's output. Every rank gives an output, which is its input if it
/// gives no other.
GLOO_API void reduce(ReduceOptions& opts);

class GLOO_API ReduceOptions : public detail::ReducingOptions {
 public:
  explicit ReduceOptions(const std::shared_ptr<Context>& context)
      : ReducingOptions(context, regloo_api::CollectiveKind::Reduce, kNoRoot) {}

  using Options::setRoot;

 private:
  friend void reduce(ReduceOptions& opts);
};

GLOO_NAMESPACE_END
