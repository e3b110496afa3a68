#pragma once

#include <memory>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class AllgatherOptions;

/// Gives every output all the inputs, in rank order. With no input, a rank's part is already in its
/// place in the output.
GLOO_API void allgather(AllgatherOptions& opts);

class GLOO_API AllgatherOptions : public detail::Options {
 public:
  explicit AllgatherOptions(const std::shared_ptr<Context>& context)
      : Options(context, regloo_api::CollectiveKind::Allgather) {}

  using Options::setInput;
  using Options::setOutput;

 private:
  friend void allgather(AllgatherOptions& opts);
};

GLOO_NAMESPACE_END
