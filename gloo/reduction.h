#pragma once

#include <type_traits>
#include <utility>

#include "gloo/call.h"
#include "gloo/math.h"

GLOO_NAMESPACE_BEGIN
namespace regloo_api {

/// How to combine elements: a built-in operator, or a commutative and associative function. The
/// function may run on any thread that waits on the same device, and must not call the library.
class Reduction {
 public:
  using Pointer = void (*)(void*, const void*, const void*, size_t);

  // NOLINTBEGIN(google-explicit-constructor)
  Reduction(Op op = Op::Sum) : op_(op) {}
  Reduction(Pointer function) : Reduction(ReduceFunction(function)) {}
  template <typename Function,
            typename = std::enable_if_t<std::is_constructible<ReduceFunction, Function>::value>>
  Reduction(Function function) : op_(Op::Custom), function_(std::move(function)) {}
  // NOLINTEND(google-explicit-constructor)

  /// `&gloo::sum<T>` and its kin become the built-in operators. The call refers to this object.
  template <typename T>
  void applyTo(Call& call) const {
    const Pointer* const pointer = function_ ? function_.template target<Pointer>() : nullptr;
    call.op = pointer != nullptr ? detail::recognizeOp<T>(*pointer) : op_;
    call.function = &function_;
  }

 private:
  Op op_;
  ReduceFunction function_;
};

}  // namespace regloo_api
GLOO_NAMESPACE_END
