#pragma once

#include <memory>
#include <vector>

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
      : ReducingOptions(context, CollectiveKind::Allreduce) {}

  /// `RING` is a hint, and leaves the choice to the library: some frameworks always pass it.
  void setAlgorithm(Algorithm algorithm) {
    call_.algorithm = algorithm == Algorithm::BCUBE ? AlgorithmKind::Bcube : AlgorithmKind::Auto;
  }

  template <typename T>
  void setInputs(std::vector<std::unique_ptr<transport::UnboundBuffer>> bufs) {
    set<T>(inputs_, std::move(bufs));
  }
  template <typename T>
  void setInputs(std::vector<T*> ptrs, size_t elements) {
    setInputs(ptrs.data(), ptrs.size(), elements);
  }
  template <typename T>
  void setInputs(T** ptrs, size_t len, size_t elements) {
    set<T>(inputs_, ptrs, len, elements);
  }

  template <typename T>
  void setOutputs(std::vector<std::unique_ptr<transport::UnboundBuffer>> bufs) {
    set<T>(outputs_, std::move(bufs));
  }
  template <typename T>
  void setOutputs(std::vector<T*> ptrs, size_t elements) {
    setOutputs(ptrs.data(), ptrs.size(), elements);
  }
  template <typename T>
  void setOutputs(T** ptrs, size_t len, size_t elements) {
    set<T>(outputs_, ptrs, len, elements);
  }

 private:
  friend void allreduce(const AllreduceOptions& opts);
};

GLOO_NAMESPACE_END
