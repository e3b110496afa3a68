#pragma once

#include <cstdint>
#include <cstring>
#include <ostream>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

namespace detail {

template <typename To, typename From>
To bitCast(From from) {
  static_assert(sizeof(To) == sizeof(From), "bitCast needs types of one size");
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

/// The nearest value, ties to even, in the 16-bit format that has so many fraction bits. A NaN
/// becomes quiet, and keeps its sign and the top of its payload.
template <int kFractionBits>
uint16_t roundToHalf(double value) {
  constexpr int kMaxExponent = 0x7fff >> kFractionBits;
  constexpr uint64_t kInfinity = uint64_t{kMaxExponent} << kFractionBits;
  constexpr uint64_t kLeadingOne = uint64_t{1} << 52;
  constexpr int kDroppedBits = 52 - kFractionBits;

  const auto bits = bitCast<uint64_t>(value);
  const uint64_t fraction = bits & (kLeadingOne - 1);
  const auto wideExponent = static_cast<int>((bits >> 52) & 0x7ff);
  const int exponent = wideExponent - 1023 + kMaxExponent / 2;

  uint64_t magnitude = 0;
  if (wideExponent == 0x7ff && fraction != 0) {
    magnitude = kInfinity | ((fraction | kLeadingOne / 2) >> kDroppedBits);
  } else if (exponent >= kMaxExponent) {
    magnitude = kInfinity;
  } else if (exponent >= -kFractionBits) {
    const int scale = exponent < 1 ? 1 : exponent;  // Subnormals share the least normal's scale.
    const int shift = kDroppedBits + scale - exponent;
    const uint64_t significand = kLeadingOne | fraction;
    const uint64_t nudge = (uint64_t{1} << (shift - 1)) - 1 + ((significand >> shift) & 1);
    // The leading one, and any carry from rounding, add themselves to the exponent.
    magnitude =
        (static_cast<uint64_t>(scale - 1) << kFractionBits) + ((significand + nudge) >> shift);
  }
  return static_cast<uint16_t>(((bits >> 48) & 0x8000) | magnitude);
}

/// What `float16` and `bfloat16` share. Arithmetic is done in float32 and rounded once.
template <typename Half, int kFractionBits>
struct HalfBase {
  uint16_t x = 0;  ///< The bits.

  HalfBase() = default;
  explicit HalfBase(double value) : x(roundToHalf<kFractionBits>(value)) {}
  template <typename T, std::enable_if_t<std::is_integral<T>::value, int> = 0>
  explicit HalfBase(T value) : HalfBase(static_cast<double>(value)) {}

  friend Half operator+(Half a, Half b) { return Half(float(a) + float(b)); }
  friend Half operator-(Half a, Half b) { return Half(float(a) - float(b)); }
  friend Half operator*(Half a, Half b) { return Half(float(a) * float(b)); }
  friend Half operator/(Half a, Half b) { return Half(float(a) / float(b)); }
  friend Half& operator+=(Half& a, Half b) { return a = a + b; }
  friend Half& operator-=(Half& a, Half b) { return a = a - b; }
  friend Half& operator*=(Half& a, Half b) { return a = a * b; }
  friend Half& operator/=(Half& a, Half b) { return a = a / b; }

  /// Equality compares bits, as in Gloo: 0 differs from -0, and a NaN equals itself.
  friend bool operator==(Half a, Half b) { return a.x == b.x; }
  friend bool operator!=(Half a, Half b) { return a.x != b.x; }
  friend bool operator==(Half a, double b) { return a == Half(b); }
  friend bool operator!=(Half a, double b) { return a != Half(b); }

  friend bool operator<(Half a, Half b) { return float(a) < float(b); }
  friend bool operator<=(Half a, Half b) { return float(a) <= float(b); }
  friend bool operator>(Half a, Half b) { return float(a) > float(b); }
  friend bool operator>=(Half a, Half b) { return float(a) >= float(b); }

  friend std::ostream& operator<<(std::ostream& stream, Half a) { return stream << float(a); }
};

}  // namespace detail

/// IEEE 754 binary16: 5 bits of exponent and 10 of fraction.
struct float16 : detail::HalfBase<float16, 10> {
  using HalfBase::HalfBase;

  float16& operator=(double value) { return *this = float16(value); }

#ifdef __CUDACC__
  float16() = default;
  __host__ __device__ float16(__half value) {
    *this = value;
  }
  __host__ __device__ float16& operator=(__half value) {
    x = __half_raw(value).x;
    return *this;
  }
  __host__ __device__ operator __half() const {
    return __half_raw{x};
  }
#endif

  explicit operator float() const {
    const uint32_t magnitude = x & 0x7fffU;
    uint32_t bits = magnitude << 13;
    if (magnitude >= 0x7c00) {  // Infinite or NaN.
      bits |= 0x7f800000;
    } else if (magnitude >= 0x400) {  // Normal: only the exponent's bias differs.
      bits += (127 - 15) << 23;
    } else {
      bits = detail::bitCast<uint32_t>(static_cast<float>(magnitude) / (1 << 24));
    }
    return detail::bitCast<float>(((x & 0x8000U) << 16) | bits);
  }
};

/// The upper half of a float32: 8 bits of exponent and 7 of fraction.
struct bfloat16 : detail::HalfBase<bfloat16, 7> {
  using HalfBase::HalfBase;

  bfloat16& operator=(double value) { return *this = bfloat16(value); }

  explicit operator float() const { return detail::bitCast<float>(uint32_t{x} << 16); }
};

/// Gloo's spellings of the conversions.
inline float16 cpu_float2half_rn(float value) {
  return float16(value);
}
inline float cpu_half2float(float16 value) {
  return float(value);
}

GLOO_NAMESPACE_END
