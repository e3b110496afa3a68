#pragma once

#include <memory>
#include <utility>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class GatherOptions;

/// Gives the root's output all the inputs, in rank order. Other ranks' outputs are ignored.
GLOO_API void gather(GatherOptions& opts);

class GLOO_API GatherOptions : public detail::Options {
 public:
  explicit GatherOptions(const std::shared_ptr<Context>& context)
      : Options(context, regloo_api::CollectiveKind::Gather, kNoRoot) {}

  using Options::setInput;
  using Options::setRoot;

  /// The element type is the input's, since only the root's output counts.
  template <typename T>
  void setOutput(T* ptr, size_t elements) {
    outputs_.set(ptr, elements);
  }
  template <typename T>
  void setOutput(Unbound buf) {
    outputs_.set(std::move(buf));
  }

 private:
  friend void gather(GatherOptions& opts);
};

GLOO_NAMESPACE_END
