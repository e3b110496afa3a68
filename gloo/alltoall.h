#pragma once

#include <chrono>
#include <memory>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class AlltoallOptions;

/// Sends block i of the input to rank i, and receives block i of the output from it. Not in place.
GLOO_API void alltoall(AlltoallOptions& opts);

class GLOO_API AlltoallOptions : public detail::Options {
 public:
  explicit AlltoallOptions(const std::shared_ptr<Context>& context)
      : Options(context, regloo_api::CollectiveKind::Alltoall) {}

  using Options::setInput;
  using Options::setOutput;

  /// Must be positive.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): as strict as Gloo's.
  void setTimeout(std::chrono::milliseconds timeout) { setPositiveTimeout(timeout); }

 private:
  friend void alltoall(AlltoallOptions& opts);
};

GLOO_NAMESPACE_END
