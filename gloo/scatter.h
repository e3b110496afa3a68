#pragma once

#include <memory>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class ScatterOptions;

/// Sends the root's input i to the output of rank i. Other ranks' inputs are ignored.
GLOO_API void scatter(ScatterOptions& opts);

class GLOO_API ScatterOptions : public detail::Options {
 public:
  explicit ScatterOptions(const std::shared_ptr<Context>& context)
      : Options(context, CollectiveKind::Scatter, kNoRoot) {}

  using Options::setInputs;
  using Options::setOutput;
  using Options::setRoot;

 private:
  friend void scatter(ScatterOptions& opts);
};

GLOO_NAMESPACE_END
