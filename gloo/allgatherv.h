#pragma once

#include <memory>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class AllgathervOptions;

/// An allgather with a count for each rank.
GLOO_API void allgatherv(AllgathervOptions& opts);

class GLOO_API AllgathervOptions : public detail::UnevenOptions {
 public:
  explicit AllgathervOptions(const std::shared_ptr<Context>& context)
      : UnevenOptions(context, regloo_api::CollectiveKind::Allgatherv) {}

 private:
  friend void allgatherv(AllgathervOptions& opts);
};

GLOO_NAMESPACE_END
