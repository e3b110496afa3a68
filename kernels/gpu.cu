// The GPU's reductions. One kernel serves every type and operator, and chooses its loop on entry.

#include <cstdint>
#include <type_traits>

#include "kernels/gpu_job.h"

namespace regloo {
namespace {

using gloo::DataType;
using gloo::Op;

// A format says how an element is `Stored`, and the `Value` that arithmetic is done in. Narrowing
// replaces every NaN by one, as the host's kernels do.

template <typename T>
struct Integer {
  using Stored = T;
  using Value = T;
  static __device__ T widen(T stored) { return stored; }
  static __device__ T narrow(T value) { return value; }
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

template <typename Format, Op kOp>
struct Operator {
  using Stored = typename Format::Stored;

  __device__ Stored operator()(Stored left, Stored right) const {
    // Small integers would be promoted to int, whose overflow is undefined.
    using Wide = decltype(typename Format::Value{} + 0U);
    const auto a = Format::widen(left);
    const auto b = Format::widen(right);
    if constexpr (kOp == Op::Sum) {
      return Format::narrow(Wide{a} + b);
    } else if constexpr (kOp == Op::Product) {
      return Format::narrow(Wide{a} * b);
    } else if constexpr (kOp == Op::Min) {
      return b < a ? right : left;
    } else if constexpr (kOp == Op::Max) {
      return a < b ? right : left;
    } else {
      return kOp == Op::BitAnd ? a & b : kOp == Op::BitOr ? a | b : a ^ b;
    }
  }
};

template <typename Format>
__device__ typename Format::Stored quotient(typename Format::Stored stored, int divisor) {
  using Value = typename Format::Value;
  const Value value = Format::widen(stored);
  if constexpr (std::is_integral_v<Value>) {
    return value / static_cast<std::common_type_t<Value, int>>(divisor);
  } else {
    // A float32 quotient could then round onto a tie of a half type. Rounding to odd cannot.
    if (sizeof stored < sizeof value && divisor > 1 << 12) {
      const double exact = static_cast<double>(value) / divisor;
      const float cut = __double2float_rz(exact);
      return Format::narrow(__uint_as_float(__float_as_uint(cut) | (cut != exact ? 1 : 0)));
    }
    return Format::narrow(value / static_cast<Value>(divisor));
  }
}

template <typename T, size_t kBytes>
struct alignas(kBytes) Pack {
  T lanes[kBytes / sizeof(T)];
};

/// Sets the packs from byte `begin` to byte `end`. With one source, `finish` is the whole job.
template <typename T, size_t kBytes, typename Fold, typename Finish>
__device__ void sweep(const GpuJob& job, size_t begin, size_t end, Fold fold, Finish finish) {
  using Lanes = Pack<T, kBytes>;
  const size_t stride = size_t{gridDim.x} * blockDim.x * kBytes;
  for (size_t at = begin + (size_t{blockIdx.x} * blockDim.x + threadIdx.x) * kBytes; at < end;
       at += stride) {
    Lanes total = *reinterpret_cast<const Lanes*>(job.sources[0] + at);
#pragma unroll 1
    for (int source = 1; source < job.sourceCount; source++) {
      const Lanes next = *reinterpret_cast<const Lanes*>(job.sources[source] + at);
#pragma unroll
      for (size_t lane = 0; lane < kBytes / sizeof(T); lane++) {
        total.lanes[lane] = fold(total.lanes[lane], next.lanes[lane]);
      }
    }
#pragma unroll
    for (T& lane : total.lanes) {
      lane = finish(lane);
    }
    *reinterpret_cast<Lanes*>(job.destination + at) = total;
  }
}

/// Moves 16 bytes at a time if every pointer allows it, and what is left by elements.
template <typename T, typename Fold, typename Finish>
__device__ void run(const GpuJob& job, Fold fold, Finish finish) {
  constexpr size_t kWide = 16;
  auto addresses = reinterpret_cast<uintptr_t>(job.destination);
#pragma unroll 1
  for (int source = 0; source < job.sourceCount; source++) {
    addresses |= reinterpret_cast<uintptr_t>(job.sources[source]);
  }
  const size_t packed = addresses % kWide == 0 ? job.bytes / kWide * kWide : 0;
  sweep<T, kWide>(job, 0, packed, fold, finish);
  sweep<T, sizeof(T)>(job, packed, job.bytes, fold, finish);
}

template <typename Format, Op kOp>
__device__ void reduce(const GpuJob& job) {
  using Stored = typename Format::Stored;
  run<Stored>(job, Operator<Format, kOp>(), [](Stored total) { return total; });
}

/// What treats every type alike, or differs with the sign of an integer. `Wrapping` has none.
template <typename Format, typename Wrapping = Format>
__device__ void onNumbers(const GpuJob& job) {
  using Stored = typename Format::Stored;
  if (job.divisor != 0) {
    return run<Stored>(
        job, [](Stored only, Stored) { return only; },
        [&](Stored total) { return quotient<Format>(total, job.divisor); });
  }
  switch (job.op) {
    case Op::Min: return reduce<Format, Op::Min>(job);
    case Op::Max: return reduce<Format, Op::Max>(job);
    case Op::Product: return reduce<Wrapping, Op::Product>(job);
    default: return reduce<Wrapping, Op::Sum>(job);
  }
}

template <typename T>
__device__ void onIntegers(const GpuJob& job) {
  onNumbers<Integer<T>, Integer<std::make_unsigned_t<T>>>(job);
}

/// The operator that treats the job's elements as mere bits, or `Custom` if there is none.
__device__ Op bitwiseOperator(const GpuJob& job) {
  const bool isBool = job.type == DataType::Bool;
  switch (job.op) {
    case Op::Sum:
    case Op::Max: return isBool ? Op::BitOr : Op::Custom;
    case Op::Product:
    case Op::Min: return isBool ? Op::BitAnd : Op::Custom;
    case Op::Avg: return Op::Custom;
    default: return job.op;
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(GpuJob::kThreadsInBlock)
    regloo_combine(const __grid_constant__ GpuJob job) {
  switch (bitwiseOperator(job)) {
    case Op::BitAnd: return reduce<Integer<uint8_t>, Op::BitAnd>(job);
    case Op::BitOr: return reduce<Integer<uint8_t>, Op::BitOr>(job);
    case Op::BitXor: return reduce<Integer<uint8_t>, Op::BitXor>(job);
    default: break;
  }
  switch (job.type) {
    case DataType::Int8: return onIntegers<int8_t>(job);
    case DataType::UInt8: return onIntegers<uint8_t>(job);
    case DataType::Int16: return onIntegers<int16_t>(job);
    case DataType::UInt16: return onIntegers<uint16_t>(job);
    case DataType::Int32: return onIntegers<int32_t>(job);
    case DataType::UInt32: return onIntegers<uint32_t>(job);
    case DataType::Int64: return onIntegers<int64_t>(job);
    case DataType::UInt64: return onIntegers<uint64_t>(job);
    case DataType::Float16: return onNumbers<Float16>(job);
    case DataType::BFloat16: return onNumbers<BFloat16>(job);
    case DataType::Float32: return onNumbers<Float32>(job);
    case DataType::Float64: return onNumbers<Float64>(job);
    default: return;
  }
}

}  // namespace regloo
