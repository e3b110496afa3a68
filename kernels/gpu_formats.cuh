#pragma once

#include <cstdint>

#include "kernels/accumulators.h"

namespace regloo {

// A format says how an element is `Stored`, and the `Value` that arithmetic is done in. Narrowing
// replaces every NaN by one, as the host's kernels do.

template <typename T>
struct Integer {
  using Stored = T;
  using Value = T;
  static __device__ T widen(T stored) { return stored; }
  static __device__ T narrow(T value) { return value; }
};

template <typename T>
struct WidenedInteger {
  using Stored = T;
  using Value = WideInteger<T>;
  static __device__ Value widen(T stored) { return stored; }
  static __device__ T narrow(Value value) { return static_cast<T>(value); }
};

struct Float32 : Integer<float> {
  static __device__ float narrow(float value) {
    return value == value ? value : __uint_as_float(0x7fc00000);
  }
};

struct Float64 : Integer<double> {
  static __device__ double narrow(double value) {
    return value == value ? value : __longlong_as_double(0x7ff8000000000000);
  }
};

struct Float16 {
  using Stored = uint16_t;
  using Value = float;
  static __device__ float widen(uint16_t stored) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(stored));
    return value;
  }
  static __device__ uint16_t narrow(float value) {
    uint16_t stored;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored) : "f"(value));
    return value == value ? stored : 0x7e00;
  }
};

struct BFloat16 {
  using Stored = uint16_t;
  using Value = float;
  static __device__ float widen(uint16_t stored) { return __uint_as_float(uint32_t{stored} << 16); }
  static __device__ uint16_t narrow(float value) {
    const uint32_t bits = __float_as_uint(Float32::narrow(value));
    return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  }
};

/// The part of a job that a block of threads does.
struct Share {
  __device__ size_t threads() const { return size_t{count} * blockDim.x; }
  __device__ size_t thread() const { return size_t{index} * blockDim.x + threadIdx.x; }

  uint32_t index;
  uint32_t count;
};

}  // namespace regloo
