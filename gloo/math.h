#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "gloo/common/abi.h"
#include "gloo/data_type.h"
#include "gloo/types.h"

GLOO_NAMESPACE_BEGIN

namespace detail {

/// Runs the fastest kernel that this CPU has. The type must support the operator.
GLOO_API void runKernel(DataType type, Op op, void* c, const void* a, const void* b, size_t n);

template <typename T>
using HasKernels = std::integral_constant<bool, dataTypeOf<T>() != DataType::Opaque>;

template <typename T, typename Combine>
void elementwise(std::true_type /*hasKernels*/, Op op, void* c, const void* a, const void* b,
                 size_t n, Combine /*combine*/) {
  constexpr DataType kType = dataTypeOf<T>();
  runKernel(kType, op, c, a, b, n);
}

template <typename T, typename Combine>
void elementwise(std::false_type /*hasKernels*/, Op /*op*/, void* c, const void* a, const void* b,
                 size_t n, Combine combine) {
  for (size_t i = 0; i < n; ++i) {
    static_cast<T*>(c)[i] = combine(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
  }
}

// `std::min` and `std::max` keep a NaN only as their first operand.

template <typename T>
bool isNaN(const T& /*value*/) {
  return false;
}

inline bool isNaN(long double value) {
  return __builtin_isnan(value) != 0;
}

}  // namespace detail

// Each operator has two forms over `n` elements: c = a op b, where `c` may equal `a` or `b`, and
// a = a op b. Types that have a `DataType` use SIMD kernels; any other type needs the C++ operator.

template <typename T>
void sum(void* c, const void* a, const void* b, size_t n) {
  detail::elementwise<T>(detail::HasKernels<T>(), regloo_api::Op::Sum, c, a, b, n,
                         [](const auto& x, const auto& y) -> T { return x + y; });
}

template <typename T>
void sum(T* a, const T* b, size_t n) {
  gloo::sum<T>(a, a, b, n);
}

template <typename T>
void product(void* c, const void* a, const void* b, size_t n) {
  detail::elementwise<T>(detail::HasKernels<T>(), regloo_api::Op::Product, c, a, b, n,
                         [](const auto& x, const auto& y) -> T { return x * y; });
}

template <typename T>
void product(T* a, const T* b, size_t n) {
  gloo::product<T>(a, a, b, n);
}

template <typename T>
void min(void* c, const void* a, const void* b, size_t n) {
  detail::elementwise<T>(
      detail::HasKernels<T>(), regloo_api::Op::Min, c, a, b, n,
      [](const auto& x, const auto& y) -> T { return detail::isNaN(y) ? y : std::min(x, y); });
}

template <typename T>
void min(T* a, const T* b, size_t n) {
  gloo::min<T>(a, a, b, n);
}

template <typename T>
void max(void* c, const void* a, const void* b, size_t n) {
  detail::elementwise<T>(
      detail::HasKernels<T>(), regloo_api::Op::Max, c, a, b, n,
      [](const auto& x, const auto& y) -> T { return detail::isNaN(y) ? y : std::max(x, y); });
}

template <typename T>
void max(T* a, const T* b, size_t n) {
  gloo::max<T>(a, a, b, n);
}

/// The least multiple of `multiple`, which must be positive, that is not below `value`.
template <typename T>
T roundUp(T value, T multiple) {
  const T remainder = value % multiple;
  return remainder > 0 ? value - remainder + multiple : value - remainder;
}

/// The least k for which 2^k is not below `value`.
inline uint32_t log2ceil(uint32_t value) {
  return value <= 1 ? 0 : static_cast<uint32_t>(32 - __builtin_clz(value - 1));
}

namespace detail {

template <typename T, typename Function>
Op matchOp(std::true_type /*hasKernels*/, Function fn) {
  return fn == static_cast<Function>(&gloo::sum<T>)       ? Op::Sum
         : fn == static_cast<Function>(&gloo::product<T>) ? Op::Product
         : fn == static_cast<Function>(&gloo::min<T>)     ? Op::Min
         : fn == static_cast<Function>(&gloo::max<T>)     ? Op::Max
                                                          : Op::Custom;
}

template <typename T, typename Function>
Op matchOp(std::false_type /*hasKernels*/, Function /*fn*/) {
  return Op::Custom;
}

/// The built-in operator that `fn` is the address of, else `Custom`. Each shared object may have
/// its own copy of `sum<T>`, so the comparison has to happen in the caller's code.
template <typename T>
Op recognizeOp(void (*fn)(void*, const void*, const void*, size_t)) {
  return matchOp<T>(HasKernels<T>(), fn);
}

template <typename T>
Op recognizeOp(void (*fn)(T*, const T*, size_t)) {
  return matchOp<T>(HasKernels<T>(), fn);
}

}  // namespace detail

GLOO_NAMESPACE_END
