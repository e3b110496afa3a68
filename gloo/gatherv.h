#pragma once

#include <memory>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class GathervOptions;

/// A gather with a count for each rank. A rank other than the root uses only its own count, and its
/// input may be longer than that.
GLOO_API void gatherv(GathervOptions& opts);

class GLOO_API GathervOptions : public detail::UnevenOptions {
 public:
  explicit GathervOptions(const std::shared_ptr<Context>& context)
      : UnevenOptions(context, regloo_api::CollectiveKind::Gatherv, kNoRoot) {}

  using Options::setRoot;

 private:
  friend void gatherv(GathervOptions& opts);
};

GLOO_NAMESPACE_END
