#pragma once

#include "kernels/codec.h"
#include "kernels/gpu_formats.cuh"
#include "kernels/gpu_job.h"

// What a value is after one of the codecs of lossy_codecs.h, which then change it no more.
namespace regloo {

constexpr uint32_t kMagnitudeBits = 0x7fffffff;
constexpr uint32_t kInfinityBits = 0x7f800000;

inline __device__ float roundToBFloat16(float value) {
  const uint32_t bits = __float_as_uint(value);
  const uint32_t magnitude = bits & kMagnitudeBits;
  const bool wouldOverflow = magnitude > 0x7f7f0000 && magnitude < kInfinityBits;
  return BFloat16::widen(BFloat16::narrow(__uint_as_float(wouldOverflow ? bits & ~0xffffU : bits)));
}

/// `largest` is the block's largest finite magnitude, as bits.
inline __device__ float roundToInt8(float value, uint32_t largest, int topExponent) {
  constexpr int kCodeBits = 6;
  constexpr int kLargestCode = 126;
  constexpr uint32_t kCarry = (((2 << kCodeBits) - kLargestCode) << (23 - kCodeBits)) - 1;
  const int exponent = static_cast<int>((largest + kCarry) >> 23) - kCodeBits;
  const int scale = min(max(exponent, 1), 127 + topExponent - kCodeBits);
  const float scaled = fabsf(value) * __int_as_float((254 - scale) << 23);
  const int code = __float2int_rn(fminf(scaled, kLargestCode));
  return isfinite(value)
             ? static_cast<float>(value < 0 ? -code : code) * __int_as_float(scale << 23)
             : value;
}

// Neighbouring threads have the elements of a block, so that their accesses coalesce.
template <typename Format>
__device__ void roundAs(const GpuJob& job, Share share, int topExponent) {
  using Stored = typename Format::Stored;
  const auto* const source = reinterpret_cast<const Stored*>(job.sources[0].data);
  auto* const result = reinterpret_cast<Stored*>(job.result.data);
  const size_t whole = job.count - job.count % kQuantisedElements;
  const uint32_t neighbours = 0xffffU << (threadIdx.x & kQuantisedElements);
  static_assert(kQuantisedElements == 16);

  size_t index = share.thread();
  for (; index < whole; index += share.threads()) {
    const float value = Format::widen(source[index]);
    uint32_t largest = isfinite(value) ? __float_as_uint(value) & kMagnitudeBits : 0;
    for (int distance = kQuantisedElements / 2; distance > 0; distance /= 2) {
      largest = max(largest, __shfl_xor_sync(neighbours, largest, distance));
    }
    const float rounded = job.compression == gloo::Compression::Int8
                              ? roundToInt8(value, largest, topExponent)
                              : roundToBFloat16(value);
    result[index] = Format::narrow(rounded);
    if (job.residual != nullptr && isfinite(value)) {
      job.residual[index] += value - rounded;
    }
  }
  if (index < job.count) {
    result[index] = source[index];
  }
}

inline __device__ void round(const GpuJob& job, Share share) {
  switch (job.arithmetic.type) {
    case gloo::DataType::Float16: return roundAs<Float16>(job, share, 15);
    case gloo::DataType::BFloat16: return roundAs<BFloat16>(job, share, 127);
    default: return roundAs<Float32>(job, share, 127);
  }
}

}  // namespace regloo
