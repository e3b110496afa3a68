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

// The processor's own conversions to double depend on the thread's floating-point mode. These two
// use it only where it is exact.

inline double toDouble(float value) {
  const auto bits = bitCast<uint32_t>(value);
  if ((bits & 0x7f800000) != 0) {
    return value;
  }
  const double magnitude =
      static_cast<int32_t>(bits & 0x7fffff) * bitCast<double>(uint64_t{1023 - 149} << 52);
  return bitCast<double>(bitCast<uint64_t>(magnitude) | uint64_t{bits >> 31} << 63);
}

/// The lowest bits of a very large integer only break ties, and one bit stands for them.
template <typename T, std::enable_if_t<std::is_integral<T>::value, int> = 0>
double toDouble(T value) {
  const auto wide =
      static_cast<std::conditional_t<std::is_signed<T>::value, int64_t, uint64_t>>(value);
  const auto high = static_cast<int64_t>(wide / 4096);
  const auto low = static_cast<int64_t>(wide % 4096);
  const int64_t sticky = low > 0 ? 2048 : low < 0 ? -2048 : 0;
  const bool fits = -(int64_t{1} << 40) < high && high < int64_t{1} << 40;
  return fits ? static_cast<double>(high * 4096 + low)
              : static_cast<double>(high) * 4096 + static_cast<double>(sticky);
}

template <typename T>
using IfFloatOrInteger =
    std::enable_if_t<std::is_same<T, float>::value || std::is_integral<T>::value, int>;

/// What `float16` and `bfloat16` share. Arithmetic is done in float32 and rounded once.
template <typename Half, int kFractionBits>
struct HalfBase {
  uint16_t x = 0;  ///< The bits.

  HalfBase() = default;
  explicit HalfBase(double value) : x(roundToHalf<kFractionBits>(value)) {}
  template <typename T, IfFloatOrInteger<T> = 0>
  explicit HalfBase(T value) : HalfBase(toDouble(value)) {}

  friend Half operator+(Half a, Half b) { return Half(float(a) + float(b)); }
  friend Half operator-(Half a, Half b) { return Half(float(a) - float(b)); }
  friend Half operator*(Half a, Half b) { return Half(float(a) * float(b)); }
  friend Half operator/(Half a, Half b) { return Half(float(a) / float(b)); }
  friend Half& operator+=(Half& a, Half b) { return a = a + b; }
  friend Half& operator-=(Half& a, Half b) { return a = a - b; }
  friend Half& operator*=(Half& a, Half b) { return a = a * b; }
  friend Half& operator/=(Half& a, Half b) { return a = a / b; }

  /// As on float: 0 equals -0, and a NaN equals nothing. A number is first rounded to this type.
  friend bool operator==(Half a, Half b) {
    constexpr int kInfinity = 0x7fff >> kFractionBits << kFractionBits;
    return a.x == b.x ? (a.x & 0x7fff) <= kInfinity : ((a.x | b.x) & 0x7fff) == 0;
  }
  friend bool operator!=(Half a, Half b) { return !(a == b); }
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

namespace regloo_api {

/// The upper half of a float32: 8 bits of exponent and 7 of fraction.
struct bfloat16 : detail::HalfBase<bfloat16, 7> {
  using HalfBase::HalfBase;

  bfloat16& operator=(double value) { return *this = bfloat16(value); }
  template <typename T, detail::IfFloatOrInteger<T> = 0>
  bfloat16& operator=(T value) {
    return *this = bfloat16(value);
  }

  explicit operator float() const { return detail::bitCast<float>(uint32_t{x} << 16); }
};

}  // namespace regloo_api

/// Gloo's spellings of the conversions.
inline float16 cpu_float2half_rn(float value) {
  return float16(value);
}
inline float cpu_half2float(float16 value) {
  return float(value);
}

GLOO_NAMESPACE_END
