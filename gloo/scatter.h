#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class ScatterOptions;

/// Sends the root's input i to the output of rank i. Other ranks' inputs are ignored.
GLOO_API void scatter(ScatterOptions& opts);

class GLOO_API ScatterOptions : public detail::Options {
 public:
  explicit ScatterOptions(const std::shared_ptr<Context>& context)
      : Options(context, regloo_api::CollectiveKind::Scatter, kNoRoot) {}

  using Options::setOutput;
  using Options::setRoot;

  /// The element type is the output's, since only the root's inputs count.
  template <typename T>
  void setInputs(std::vector<Unbound> bufs) {
    inputs_.set(std::move(bufs));
  }
  template <typename T>
  void setInputs(std::vector<T*> ptrs, size_t elements) {
    inputs_.set(ptrs.data(), ptrs.size(), elements);
  }
  template <typename T>
  void setInputs(T** ptrs, size_t len, size_t elements) {
    inputs_.set(ptrs, len, elements);
  }

 private:
  friend void scatter(ScatterOptions& opts);
};

GLOO_NAMESPACE_END
