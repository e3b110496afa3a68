// The GPU's kernels. Each serves every type, and chooses its loop on entry.

#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernels/accumulators.h"
#include "kernels/gpu_formats.cuh"
#include "kernels/gpu_job.h"
#include "kernels/gpu_rounding.cuh"
#include "kernels/strided_copy.h"

namespace regloo {
namespace {

using gloo::DataType;
using gloo::Op;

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
__device__ void forEachPack(const GpuJob& job, Share share, size_t count, Body body) {
  constexpr size_t kLanes = kPackBytes / sizeof(T);
  auto addresses = reinterpret_cast<uintptr_t>(job.result.data);
#pragma unroll 1
  for (int source = 0; source < job.sourceCount; source++) {
    addresses |= reinterpret_cast<uintptr_t>(job.sources[source].data);
  }
  const size_t packed = addresses % kPackBytes == 0 ? count / kLanes * kLanes : 0;
  const size_t threads = share.threads();
  const size_t thread = share.thread();
  for (size_t index = thread * kLanes; index < packed; index += threads * kLanes) {
    body(index, std::integral_constant<size_t, kLanes>());
  }
  for (size_t index = packed + thread; index < count; index += threads) {
    body(index, std::integral_constant<size_t, 1>());
  }
}

template <typename Format, Op kOp>
__device__ void reduce(const GpuJob& job, Share share, size_t count) {
  using Stored = typename Format::Stored;
  forEachPack<Stored>(job, share, count, [&](size_t index, auto lanes) {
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
__device__ void fold(const GpuJob& job, Share share, Accumulator empty) {
  const auto isWide = [&](int partial) { return job.arithmetic.wide && partial != 0; };
  forEachPack<typename Format::Stored>(job, share, job.count, [&](size_t index, auto lanes) {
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
__device__ void averageIntegers(const GpuJob& job, Share share) {
  using Wide = WideInteger<T>;
  fold<WidenedInteger<T>, Integer<Wide>>(job, share, IntegerAverage<Wide>(job.arithmetic.ranks));
}

template <typename Format, typename WideFormat = Format, typename Real = typename Format::Value>
__device__ void averageFloats(const GpuJob& job, Share share, OrdinaryRange<Real> range) {
  fold<Format, WideFormat>(
      job, share,
      FloatAverage<Real, Real>(job.arithmetic.ranks,
                               rangeOfSums(job.arithmetic, job.sourceCount, range)));
}

template <typename Format>
__device__ void foldHalves(const GpuJob& job, Share share, OrdinaryRange<float> range) {
  switch (job.arithmetic.op) {
    case Op::Sum: return fold<Format, Float32>(job, share, SumAccumulator<float>());
    case Op::Product: return fold<Format, Float32>(job, share, ProductAccumulator<float>());
    default: return averageFloats<Format, Float32>(job, share, range);
  }
}

/// What treats every type alike, or differs with the sign of an integer. `Wrapping` has none.
template <typename Format, typename Wrapping = Format>
__device__ void onNumbers(const GpuJob& job, Share share) {
  switch (job.arithmetic.op) {
    case Op::Min: return reduce<Format, Op::Min>(job, share, job.count);
    case Op::Max: return reduce<Format, Op::Max>(job, share, job.count);
    case Op::Product: return reduce<Wrapping, Op::Product>(job, share, job.count);
    default: return reduce<Wrapping, Op::Sum>(job, share, job.count);
  }
}

template <typename T>
__device__ void onIntegers(const GpuJob& job, Share share) {
  onNumbers<Integer<T>, Integer<std::make_unsigned_t<T>>>(job, share);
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

__device__ void combine(const GpuJob& job, Share share) {
  switch (bitwiseOperator(job)) {
    case Op::BitAnd: return reduce<Integer<uint8_t>, Op::BitAnd>(job, share, job.bytes);
    case Op::BitOr: return reduce<Integer<uint8_t>, Op::BitOr>(job, share, job.bytes);
    case Op::BitXor: return reduce<Integer<uint8_t>, Op::BitXor>(job, share, job.bytes);
    default: break;
  }
  switch (job.arithmetic.type) {
    case DataType::Int8: return onIntegers<int8_t>(job, share);
    case DataType::UInt8: return onIntegers<uint8_t>(job, share);
    case DataType::Int16: return onIntegers<int16_t>(job, share);
    case DataType::UInt16: return onIntegers<uint16_t>(job, share);
    case DataType::Int32: return onIntegers<int32_t>(job, share);
    case DataType::UInt32: return onIntegers<uint32_t>(job, share);
    case DataType::Int64: return onIntegers<int64_t>(job, share);
    case DataType::UInt64: return onIntegers<uint64_t>(job, share);
    case DataType::Float16: return onNumbers<Float16>(job, share);
    case DataType::BFloat16: return onNumbers<BFloat16>(job, share);
    case DataType::Float32: return onNumbers<Float32>(job, share);
    case DataType::Float64: return onNumbers<Float64>(job, share);
    default: return;
  }
}

__device__ void foldAny(const GpuJob& job, Share share) {
  switch (job.arithmetic.type) {
    case DataType::Int8: return averageIntegers<int8_t>(job, share);
    case DataType::UInt8: return averageIntegers<uint8_t>(job, share);
    case DataType::Int16: return averageIntegers<int16_t>(job, share);
    case DataType::UInt16: return averageIntegers<uint16_t>(job, share);
    case DataType::Int32: return averageIntegers<int32_t>(job, share);
    case DataType::UInt32: return averageIntegers<uint32_t>(job, share);
    case DataType::Int64: return averageIntegers<int64_t>(job, share);
    case DataType::UInt64: return averageIntegers<uint64_t>(job, share);
    case DataType::Float16: return foldHalves<Float16>(job, share, kFloat16Range);
    case DataType::BFloat16: return foldHalves<BFloat16>(job, share, kFloat32Range);
    case DataType::Float32: return averageFloats<Float32>(job, share, kFloat32Range);
    case DataType::Float64: return averageFloats<Float64>(job, share, kFloat64Range);
    default: return;
  }
}

__device__ void copy(const GpuJob& job, Share share) {
  const auto addresses = reinterpret_cast<uintptr_t>(job.result.data) |
                         reinterpret_cast<uintptr_t>(job.sources[0].data);
  if ((addresses | job.bytes) % sizeof(uint32_t) == 0) {
    reduce<Integer<uint32_t>, Op::BitOr>(job, share, job.bytes / sizeof(uint32_t));
  } else {
    reduce<Integer<uint8_t>, Op::BitOr>(job, share, job.bytes);
  }
}

__device__ void runPairwise(const GpuJob& job, Share share) {
  job.kind == GpuJob::Kind::Combine ? combine(job, share) : copy(job, share);
}

__device__ void runFold(const GpuJob& job, Share share) {
  job.kind == GpuJob::Kind::Round ? round(job, share) : foldAny(job, share);
}

template <typename Format>
__device__ void fillWithNaN(const GpuTurn& turn, Share share) {
  auto* const elements = reinterpret_cast<typename Format::Stored*>(turn.output);
  for (size_t index = share.thread(); index < turn.outputBytes / sizeof *elements;
       index += share.threads()) {
    elements[index] = Format::narrow(__uint_as_float(0x7fc00000));
  }
}

__device__ void spoilOutput(const GpuTurn& turn, Share share) {
  switch (turn.type) {
    case DataType::Float16: return fillWithNaN<Float16>(turn, share);
    case DataType::BFloat16: return fillWithNaN<BFloat16>(turn, share);
    case DataType::Float32: return fillWithNaN<Float32>(turn, share);
    case DataType::Float64: return fillWithNaN<Float64>(turn, share);
    default: return;
  }
}

/// All threads of a block call it.
__device__ void copyBatch(GpuBatch& to, const GpuBatch& from) {
  static_assert(sizeof(GpuBatch) == GpuJob::kThreadsInBlock * sizeof(uint64_t));
  __syncthreads();
  reinterpret_cast<volatile uint64_t*>(&to)[threadIdx.x] =
      reinterpret_cast<const volatile uint64_t*>(&from)[threadIdx.x];
  __threadfence();
  __syncthreads();
}

/// A block's next piece of work.
struct Assignment {
  uint32_t batch;
  Share share;
  bool fetches;
};

// The blocks of the last turn take shares as they come, since not all of them need be running.
__device__ Assignment takeAssignment(const GpuTurn& turn) {
  Assignment next{turn.number, {blockIdx.x, gridDim.x}, false};
  if (turn.last) {
    const uint32_t taken = atomicAdd(&turn.relay->sharesTaken, 1);
    next.batch += taken / GpuMailbox::kShares;
    next.share = {taken % GpuMailbox::kShares, GpuMailbox::kShares};
  }
  const uint32_t fetching = 2 * next.batch - 1;
  next.fetches =
      turn.last ? next.share.index == 0 : atomicMax(&turn.relay->state, fetching) < fetching;
  if (next.fetches && turn.last) {
    while (static_cast<const volatile uint32_t&>(turn.mailbox->opened) < next.batch) {
    }
    __threadfence_system();
  }
  return next;
}

__device__ void awaitBatch(const GpuTurn& turn, const Assignment& next, GpuBatch& batch) {
  GpuRelay& relay = *turn.relay;
  if (next.fetches) {
    copyBatch(relay.batch, turn.mailbox->batch);
  }
  if (threadIdx.x == 0) {
    if (next.fetches) {
      const bool ends = static_cast<volatile uint32_t&>(relay.batch.ending) != GpuBatch::kGoesOn;
      atomicMax(&relay.state, ends ? UINT32_MAX : 2 * next.batch);
    }
    while (static_cast<const volatile uint32_t&>(relay.state) < 2 * next.batch) {
    }
    __threadfence();
  }
  copyBatch(batch, relay.batch);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(GpuJob::kThreadsInBlock)
    regloo_combine(const __grid_constant__ GpuJob job) {
  runPairwise(job, {blockIdx.x, gridDim.x});
}

extern "C" __global__ void __launch_bounds__(GpuJob::kThreadsInBlock)
    regloo_fold(const __grid_constant__ GpuJob job) {
  runFold(job, {blockIdx.x, gridDim.x});
}

extern "C" __global__ void __launch_bounds__(GpuJob::kThreadsInBlock)
    regloo_strided_copy(const __grid_constant__ StridedCopy copy) {
  const Share share{blockIdx.x, gridDim.x};
  for (size_t element = share.thread(); element < copy.elements; element += share.threads()) {
    char* const inArray = copy.array + copy.offsetOf(element);
    char* const inRun = copy.run + element * copy.elementSize;
    memcpy(copy.gathers ? inRun : inArray, copy.gathers ? inArray : inRun, copy.elementSize);
  }
}

extern "C" __global__ void __launch_bounds__(GpuJob::kThreadsInBlock, 3)
    regloo_turn(const GpuTurn turn) {
  __shared__ Assignment next;
  __shared__ GpuBatch batch;
  do {
    if (threadIdx.x == 0) {
      next = takeAssignment(turn);
    }
    __syncthreads();
    awaitBatch(turn, next, batch);
    if (batch.ending != GpuBatch::kGoesOn) {
      if (turn.last && batch.ending == GpuBatch::kFailed) {
        spoilOutput(turn, {blockIdx.x, gridDim.x});
      }
      return;
    }
    for (size_t at = 0; at < batch.size;) {
      const auto& job = *reinterpret_cast<const GpuJob*>(batch.jobs + at);
      job.needsFoldKernel() ? runFold(job, next.share) : runPairwise(job, next.share);
      at += job.packedBytes();
    }
    if (turn.last) {
      __threadfence_system();
      __syncthreads();
      if (threadIdx.x == 0) {
        static_cast<volatile uint32_t&>(turn.mailbox->sharesDone[next.share.index]) = next.batch;
      }
    }
  } while (turn.last);
}

}  // namespace regloo
