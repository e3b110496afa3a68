#pragma once

// The reduction operators, on vectors of any width.
//
// The headers that table.h includes are compiled once for each instruction set, with its flags. The
// linker would keep just one copy of any function with external linkage, perhaps one that the CPU
// cannot run. So everything here is in an unnamed namespace, and calls no inline library function.

#include <cstddef>
#include <cstdint>
#include <cstring>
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

// For an array of any alignment.

template <typename T>
T loadAt(const void* array, size_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(array) + index * sizeof value, sizeof value);
  return value;
}

template <typename T>
void storeAt(void* array, size_t index, T value) {
  std::memcpy(static_cast<char*>(array) + index * sizeof value, &value, sizeof value);
}

template <typename V>
concept HasFloatLanes = std::is_floating_point_v<LaneOf<V>>;

template <typename T>
constexpr T kQuietNaN = std::numeric_limits<T>::quiet_NaN();

/// Which NaN comes out of arithmetic depends on the CPU, and on the order in which the compiler
/// passed the operands. Replacing each with the same one makes all ranks agree.
template <typename V>
V settleNaN(V v) {
  if constexpr (HasFloatLanes<V>) {
    return v != v ? kQuietNaN<LaneOf<V>> : v;  // NOLINT(misc-redundant-expression)
  } else {
    return v;
  }
}

/// Rounds float32 bits to the bfloat16 in their upper half, to nearest even. A settled NaN stays.
template <typename Words>
Words roundToUpperHalf(Words exact) {
  return exact + 0x7fff + ((exact >> 16) & 1);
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

// An order has `less`, and `orNaN`, which replaces a result where either operand is NaN.

struct NativeOrder {
  static auto less(auto a, auto b) { return a < b; }

  template <typename V>
  static V orNaN(V result, V a, V b) {
    if constexpr (HasFloatLanes<V>) {
      return ((a != a) | (b != b)) ? kQuietNaN<LaneOf<V>> : result;  // NOLINT(misc-redundant-*)
    } else {
      return result;
    }
  }
};

/// Orders a half type by its bits, held as int16. Converting would cost more.
template <int16_t kInfinity>
struct HalfOrder {
  static auto less(auto a, auto b) {
    return (a < 0 ? -(a & 0x7fff) : a) < (b < 0 ? -(b & 0x7fff) : b);
  }

  static auto orNaN(auto result, auto a, auto b) {
    constexpr int16_t kNaN = kInfinity | kInfinity >> 1;
    return (((a & 0x7fff) > kInfinity) | ((b & 0x7fff) > kInfinity)) ? kNaN : result;
  }
};

template <typename Order>
struct Min {
  auto operator()(auto a, auto b) const { return Order::orNaN(Order::less(b, a) ? b : a, a, b); }
};

template <typename Order>
struct Max {
  auto operator()(auto a, auto b) const { return Order::orNaN(Order::less(a, b) ? b : a, a, b); }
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

  template <typename Words>
  Words rounded(Words a, Words b) const {
    using Floats = Recast<float, Words>;
    return roundToUpperHalf(Words(op(Floats(a), Floats(b))));
  }
};

/// The bytes of a register that one element takes up while `Operator` works on it.
template <typename T, typename Operator>
inline constexpr size_t kLaneBytes = sizeof(T);
template <typename T, typename Isa, typename Operator>
inline constexpr size_t kLaneBytes<T, OnFloat16<Isa, Operator>> = sizeof(float);

}  // namespace
}  // namespace regloo
