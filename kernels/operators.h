#pragma once

// The reduction operators, on vectors of any width.
//
// This header, loops.h and table.h are compiled once for each instruction set, with its flags. The
// linker would keep just one copy of any function with external linkage, perhaps one that the CPU
// cannot run. So everything here is in an unnamed namespace, and calls no inline library function.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

namespace regloo {
namespace {

template <typename T, size_t kLanes>
struct VectorType {
  // GCC ignores this attribute on a dependent alias.
  typedef T Type __attribute__((vector_size(kLanes * sizeof(T))));  // NOLINT(modernize-use-using)
};

template <typename T, size_t kLanes>
using Vector = typename VectorType<T, kLanes>::Type;

template <typename V>
using LaneOf = std::remove_cvref_t<decltype(std::declval<V>()[0])>;

/// A vector of the size of `V` that holds `T`.
template <typename T, typename V>
using Recast = Vector<T, sizeof(V) / sizeof(T)>;

/// Which NaN comes out of arithmetic depends on the CPU, and on the order in which the compiler
/// passed the operands. Replacing each with the same one makes all ranks agree.
template <typename V>
V settleNaN(V v) {
  if constexpr (std::is_floating_point_v<LaneOf<V>>) {
    constexpr auto kNaN = std::numeric_limits<LaneOf<V>>::quiet_NaN();
    return v != v ? kNaN : v;  // NOLINT(misc-redundant-expression)
  } else {
    return v;
  }
}

struct Sum {
  auto operator()(auto a, auto b) const { return settleNaN(a + b); }
};

struct Product {
  auto operator()(auto a, auto b) const { return settleNaN(a * b); }
};

struct BitAnd {
  auto operator()(auto a, auto b) const { return a & b; }
};

struct BitOr {
  auto operator()(auto a, auto b) const { return a | b; }
};

struct BitXor {
  auto operator()(auto a, auto b) const { return a ^ b; }
};

/// Takes and ignores a second operand, so that it fits the loops of the other operators.
struct DivideBy {
  int divisor;

  template <typename V>
  V operator()(V a, V /*unused*/) const {
    return settleNaN(a / static_cast<LaneOf<V>>(divisor));
  }
};

struct NativeOrder {
  static auto less(auto a, auto b) { return a < b; }
};

/// Orders a half type by its bits, held as int16. Converting would cost more, and change NaNs.
template <int16_t kInfinity>
struct HalfOrder {
  static auto less(auto a, auto b) {
    const auto magnitudeA = a & 0x7fff;
    const auto magnitudeB = b & 0x7fff;
    const auto larger = magnitudeA < magnitudeB ? magnitudeB : magnitudeA;
    const auto valueA = a < 0 ? -magnitudeA : magnitudeA;
    const auto valueB = b < 0 ? -magnitudeB : magnitudeB;
    return (larger > kInfinity ? valueB : valueA) < valueB;  // False if either is NaN.
  }
};

template <typename Order>
struct Min {
  auto operator()(auto a, auto b) const { return Order::less(b, a) ? b : a; }
};

template <typename Order>
struct Max {
  auto operator()(auto a, auto b) const { return Order::less(a, b) ? b : a; }
};

/// Applies a float32 operator to float16 lanes, with the conversions of an instruction set.
template <typename Isa, typename Operator>
struct OnFloat16 {
  Operator op;

  auto operator()(auto a, auto b) const { return Isa::narrow(op(Isa::widen(a), Isa::widen(b))); }
};

/// Applies a float32 operator to bfloat16 lanes. Taking the even and the odd lanes in turn leaves
/// each in its own 32-bit word, so that no shuffle is needed.
template <typename Operator>
struct OnBFloat16 {
  Operator op;

  template <typename V>
  V operator()(V a, V b) const {
    using Words = Recast<uint32_t, V>;
    constexpr uint32_t kUpper = 0xffff0000;
    const Words lower = rounded(Words(a) << 16, Words(b) << 16);
    const Words upper = rounded(Words(a) & kUpper, Words(b) & kUpper);
    return V((upper & kUpper) | (lower >> 16));
  }

  /// The result in the upper half of each word, to nearest even. A settled NaN stays as it is.
  template <typename Words>
  Words rounded(Words a, Words b) const {
    using Floats = Recast<float, Words>;
    const auto exact = Words(op(Floats(a), Floats(b)));
    return exact + 0x7fff + ((exact >> 16) & 1);
  }
};

/// The bytes of a register that one element takes up while `Operator` works on it.
template <typename T, typename Operator>
inline constexpr size_t kLaneBytes = sizeof(T);
template <typename T, typename Isa, typename Operator>
inline constexpr size_t kLaneBytes<T, OnFloat16<Isa, Operator>> = sizeof(float);

}  // namespace
}  // namespace regloo
