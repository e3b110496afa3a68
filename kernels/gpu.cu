// The GPU's reductions. Each kernel serves every type, and chooses its loop on entry.

#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernels/accumulators.h"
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
      return a != a || b != b ? Format::narrow(a + b) : b < a ? right : left;
    } else if constexpr (kOp == Op::Max) {
      return a != a || b != b ? Format::narrow(a + b) : a < b ? right : left;
    } else {
      return kOp == Op::BitAnd ? a & b : kOp == Op::BitOr ? a | b : a ^ b;
    }
  }
};

constexpr size_t kPackBytes = 16;

template <typename T, size_t kLanes>
struct alignas(kLanes * sizeof(T) < kPackBytes ? kLanes * sizeof(T) : kPackBytes) Pack {
  static __device__ Pack load(const char* data, size_t index) {
    return *reinterpret_cast<const Pack*>(data + index * sizeof(T));
  }
  __device__ void store(char* data, size_t index) const {
    *reinterpret_cast<Pack*>(data + index * sizeof(T)) = *this;
  }

  T lanes[kLanes];
};

/// Calls `body(index, lanes)` for this thread's share of `count` elements of `T`: a pack at a time
/// if every pointer allows it, and what is left by elements.
template <typename T, typename Body>
__device__ void forEachPack(const GpuJob& job, size_t count, Body body) {
  constexpr size_t kLanes = kPackBytes / sizeof(T);
  auto addresses = reinterpret_cast<uintptr_t>(job.result.data);
#pragma unroll 1
  for (int source = 0; source < job.sourceCount; source++) {
    addresses |= reinterpret_cast<uintptr_t>(job.sources[source].data);
  }
  const size_t packed = addresses % kPackBytes == 0 ? count / kLanes * kLanes : 0;
  const size_t threads = size_t{gridDim.x} * blockDim.x;
  const size_t thread = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  for (size_t index = thread * kLanes; index < packed; index += threads * kLanes) {
    body(index, std::integral_constant<size_t, kLanes>());
  }
  for (size_t index = packed + thread; index < count; index += threads) {
    body(index, std::integral_constant<size_t, 1>());
  }
}

template <typename Format, Op kOp>
__device__ void reduce(const GpuJob& job, size_t count) {
  using Stored = typename Format::Stored;
  forEachPack<Stored>(job, count, [&](size_t index, auto lanes) {
    constexpr size_t kLanes = decltype(lanes)::value;
    auto total = Pack<Stored, kLanes>::load(job.sources[0].data, index);
#pragma unroll 1
    for (int source = 1; source < job.sourceCount; source++) {
      const auto next = Pack<Stored, kLanes>::load(job.sources[source].data, index);
#pragma unroll
      for (size_t lane = 0; lane < kLanes; lane++) {
        total.lanes[lane] = Operator<Format, kOp>()(total.lanes[lane], next.lanes[lane]);
      }
    }
    total.store(job.result.data, index);
  });
}

template <typename Accumulator, size_t... kLane>
__device__ auto copiesOf(const Accumulator& empty, std::index_sequence<kLane...>) {
  struct {
    Accumulator lanes[sizeof...(kLane)];
  } copies{{(static_cast<void>(kLane), empty)...}};
  return copies;
}

/// `WideFormat` is how wide partial sums are stored.
template <typename Format, typename WideFormat, typename Accumulator>
__device__ void fold(const GpuJob& job, Accumulator empty) {
  const auto isWide = [&](int partial) { return job.arithmetic.wide && partial != 0; };
  forEachPack<typename Format::Stored>(job, job.count, [&](size_t index, auto lanes) {
    constexpr size_t kLanes = decltype(lanes)::value;
    auto totals = copiesOf(empty, std::make_index_sequence<kLanes>());
    const auto add = [&](auto format, FoldSource source) {
      using From = decltype(format);
      const auto next = Pack<typename From::Stored, kLanes>::load(source.data, index);
#pragma unroll
      for (size_t lane = 0; lane < kLanes; lane++) {
        totals.lanes[lane].add(From::widen(next.lanes[lane]), source.partial);
      }
    };
    const auto store = [&](auto format) {
      using To = decltype(format);
      Pack<typename To::Stored, kLanes> results;
#pragma unroll
      for (size_t lane = 0; lane < kLanes; lane++) {
        results.lanes[lane] = To::narrow(totals.lanes[lane].result(job.result.partial));
      }
      results.store(job.result.data, index);
    };
#pragma unroll 1
    for (int source = 0; source < job.sourceCount; source++) {
      const FoldSource next = job.sources[source];
      isWide(next.partial) ? add(WideFormat(), next) : add(Format(), next);
    }
    isWide(job.result.partial) ? store(WideFormat()) : store(Format());
  });
}

template <typename T>
__device__ void averageIntegers(const GpuJob& job) {
  using Wide = WideInteger<T>;
  fold<WidenedInteger<T>, Integer<Wide>>(job, IntegerAverage<Wide>(job.arithmetic.ranks));
}

template <typename Format, typename WideFormat = Format, typename Real = typename Format::Value>
__device__ void averageFloats(const GpuJob& job, OrdinaryRange<Real> range) {
  fold<Format, WideFormat>(
      job, FloatAverage<Real, Real>(job.arithmetic.ranks,
                                    rangeOfSums(job.arithmetic, job.sourceCount, range)));
}

template <typename Format>
__device__ void foldHalves(const GpuJob& job, OrdinaryRange<float> range) {
  switch (job.arithmetic.op) {
    case Op::Sum: return fold<Format, Float32>(job, SumAccumulator<float>());
    case Op::Product: return fold<Format, Float32>(job, ProductAccumulator<float>());
    default: return averageFloats<Format, Float32>(job, range);
  }
}

/// What treats every type alike, or differs with the sign of an integer. `Wrapping` has none.
template <typename Format, typename Wrapping = Format>
__device__ void onNumbers(const GpuJob& job) {
  switch (job.arithmetic.op) {
    case Op::Min: return reduce<Format, Op::Min>(job, job.count);
    case Op::Max: return reduce<Format, Op::Max>(job, job.count);
    case Op::Product: return reduce<Wrapping, Op::Product>(job, job.count);
    default: return reduce<Wrapping, Op::Sum>(job, job.count);
  }
}

template <typename T>
__device__ void onIntegers(const GpuJob& job) {
  onNumbers<Integer<T>, Integer<std::make_unsigned_t<T>>>(job);
}

/// The operator that treats the job's elements as mere bits, or `Custom` if there is none.
__device__ Op bitwiseOperator(const GpuJob& job) {
  const bool isBool = job.arithmetic.type == DataType::Bool;
  switch (job.arithmetic.op) {
    case Op::Sum:
    case Op::Max: return isBool ? Op::BitOr : Op::Custom;
    case Op::Product:
    case Op::Min: return isBool ? Op::BitAnd : Op::Custom;
    default: return job.arithmetic.op;
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(GpuJob::kThreadsInBlock)
    regloo_combine(const __grid_constant__ GpuJob job) {
  switch (bitwiseOperator(job)) {
    case Op::BitAnd: return reduce<Integer<uint8_t>, Op::BitAnd>(job, job.bytes);
    case Op::BitOr: return reduce<Integer<uint8_t>, Op::BitOr>(job, job.bytes);
    case Op::BitXor: return reduce<Integer<uint8_t>, Op::BitXor>(job, job.bytes);
    default: break;
  }
  switch (job.arithmetic.type) {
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

extern "C" __global__ void __launch_bounds__(GpuJob::kThreadsInBlock)
    regloo_fold(const __grid_constant__ GpuJob job) {
  switch (job.arithmetic.type) {
    case DataType::Int8: return averageIntegers<int8_t>(job);
    case DataType::UInt8: return averageIntegers<uint8_t>(job);
    case DataType::Int16: return averageIntegers<int16_t>(job);
    case DataType::UInt16: return averageIntegers<uint16_t>(job);
    case DataType::Int32: return averageIntegers<int32_t>(job);
    case DataType::UInt32: return averageIntegers<uint32_t>(job);
    case DataType::Int64: return averageIntegers<int64_t>(job);
    case DataType::UInt64: return averageIntegers<uint64_t>(job);
    case DataType::Float16: return foldHalves<Float16>(job, kFloat16Range);
    case DataType::BFloat16: return foldHalves<BFloat16>(job, kFloat32Range);
    case DataType::Float32: return averageFloats<Float32>(job, kFloat32Range);
    case DataType::Float64: return averageFloats<Float64>(job, kFloat64Range);
    default: return;
  }
}

}  // namespace regloo
