#pragma once

#include <memory>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class BroadcastOptions;

/// Copies the root's input, or else its output, to every output. Only the root may give an input.
GLOO_API void broadcast(BroadcastOptions& opts);

class GLOO_API BroadcastOptions : public detail::Options {
 public:
  explicit BroadcastOptions(const std::shared_ptr<Context>& context)
      : Options(context, regloo_api::CollectiveKind::Broadcast, kNoRoot) {}

  using Options::setInput;
  using Options::setOutput;
  using Options::setRoot;

 private:
  friend void broadcast(BroadcastOptions& opts);
};

GLOO_NAMESPACE_END
