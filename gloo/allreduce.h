#pragma once

#include <memory>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

namespace detail {

struct AllreduceOptionsImpl {
  enum Algorithm { UNSPECIFIED = 0, RING = 1, BCUBE = 2 };
};

}  // namespace detail

class AllreduceOptions;

/// Reduces all inputs of all ranks, and gives every output the result. With no inputs, the outputs
/// are the inputs.
GLOO_API void allreduce(const AllreduceOptions& opts);

class GLOO_API AllreduceOptions : public detail::ReducingOptions {
 public:
  using Algorithm = detail::AllreduceOptionsImpl::Algorithm;

  explicit AllreduceOptions(const std::shared_ptr<Context>& context)
      : ReducingOptions(context, regloo_api::CollectiveKind::Allreduce) {}

  /// `RING` is a hint, and leaves the choice to the library: some frameworks always pass it.
  void setAlgorithm(Algorithm algorithm) {
    call_.algorithm = algorithm == Algorithm::BCUBE ? regloo_api::AlgorithmKind::Bcube
                                                    : regloo_api::AlgorithmKind::Auto;
  }

  using Options::setInputs;
  using Options::setOutputs;

 private:
  friend void allreduce(const AllreduceOptions& opts);
};

GLOO_NAMESPACE_END
