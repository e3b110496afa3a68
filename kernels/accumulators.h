#pragma once

// The arithmetic of a fold, for the host's vectors and for the GPU's scalars. It is C++17, and must
// be compiled without fused multiply-add. See operators.h for why the namespace is unnamed.
//
// An accumulator takes each source with `add`, and then gives a `result`. `partial` is as in
// fold.h.

#include <cstdint>
#include <type_traits>

#include "kernels/fold.h"

#ifdef __CUDACC__
#define REGLOO_DEVICE __device__
#else
#define REGLOO_DEVICE
#endif

namespace regloo {
namespace {

template <typename V>
class SumAccumulator {
 public:
  REGLOO_DEVICE void add(V value, int /*partial*/) { total_ += value; }
  REGLOO_DEVICE V result(int /*partial*/) const { return total_; }

 private:
  V total_ = -V{};  // Adding to +0 would turn a sum of -0 into +0.
};

template <typename V>
class ProductAccumulator {
 public:
  REGLOO_DEVICE void add(V value, int /*partial*/) { total_ *= value; }
  REGLOO_DEVICE V result(int /*partial*/) const { return total_; }

 private:
  V total_ = V{} + 1;
};

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

/// Holds the sum of an integer over any number of ranks.
template <typename T>
using WideInteger = std::conditional_t<
    sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, Int128, UInt128>,
    std::conditional_t<sizeof(T) == 1, std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>,
                       std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>>;

template <typename Wide>
class IntegerAverage {
 public:
  REGLOO_DEVICE explicit IntegerAverage(int ranks) : ranks_(ranks) {}

  REGLOO_DEVICE void add(Wide value, int /*partial*/) { total_ += value; }
  REGLOO_DEVICE Wide result(int partial) const {
    return partial != 0 ? total_ : total_ / static_cast<Wide>(ranks_);
  }

 private:
  Wide total_ = 0;
  int ranks_;
};

/// The magnitudes of a floating type that are far from both its limits.
template <typename Real>
struct OrdinaryRange {
  Real leastNormal;
  Real huge;
};

inline constexpr OrdinaryRange<float> kFloat16Range{0x1p-14F, 0x1p12F};
inline constexpr OrdinaryRange<float> kFloat32Range{0x1p-126F, 0x1p96F};  // Also that of bfloat16.
inline constexpr OrdinaryRange<double> kFloat64Range{0x1p-1022, 0x1p768};

/// The limits of float16 matter only to partial sums of that type, and avoiding them is faster.
template <typename Real>
REGLOO_DEVICE OrdinaryRange<Real> rangeOfSums(const Arithmetic& arithmetic, size_t sourceCount,
                                              OrdinaryRange<Real> ofElements) {
  const bool inFloat32 = arithmetic.wide || sourceCount == static_cast<size_t>(arithmetic.ranks);
  return arithmetic.type == gloo::DataType::Float16 && inFloat32
             ? OrdinaryRange<Real>{kFloat32Range.leastNormal, kFloat32Range.huge}
             : ofElements;
}

/// The least that is not below `count`.
template <typename Real>
REGLOO_DEVICE Real powerOfTwoFrom(int count) {
  auto below = static_cast<uint32_t>(count - 1);
  below |= below >> 1;
  below |= below >> 2;
  below |= below >> 4;
  below |= below >> 8;
  below |= below >> 16;
  return static_cast<Real>(int64_t{below} + 1);
}

/// An average that cannot overflow, although its partial sums are no wider than its inputs.
///
/// The sum s of k ranks is stored as s / p, where p is k rounded up to a power of two. That is
/// exact, so an ordinary average has the bits of the sum divided by the number of ranks. If the
/// mean s / k is subnormal or huge, it is stored instead, so that equal inputs keep their value at
/// the limits of the type. The sums that fit neither rule map linearly to the lowest binade of
/// normal numbers.
template <typename Real, typename V>
class FloatAverage {
 public:
  REGLOO_DEVICE FloatAverage(int ranks, OrdinaryRange<Real> range)
      : ranks_(static_cast<Real>(ranks)), shrink_(1 / powerOfTwoFrom<Real>(ranks)), range_(range) {}

  REGLOO_DEVICE void add(V value, int partial) {
    common_ = empty_ ? value : (value == common_ ? value : V{});
    empty_ = false;
    if (partial == 0) {
      sum_ += value;
      shrunkSum_ += value * shrink_;
      return;
    }
    const auto k = static_cast<Real>(partial);
    const Real p = powerOfTwoFrom<Real>(partial);
    const V weight = isExtreme(value) ? V{} + k : V{} + p;
    const V size = magnitude(value);
    const V bridged = withSignOf(value, size * (2 * p - k) - offsetOfBridge(k, p));
    sum_ +=
        ((size >= range_.leastNormal) & (size < 2 * range_.leastNormal)) ? bridged : value * weight;
    shrunkSum_ += value * (weight * shrink_);
  }

  REGLOO_DEVICE V result(int partial) const {
    const auto overflowed = sum_ * 0 != 0;
    const V sum = overflowed ? shrunkSum_ : sum_;
    const V scale = overflowed ? V{} + shrink_ : V{} + 1;
    const Real k = partial == 0 ? ranks_ : static_cast<Real>(partial);
    const V mean = ((common_ != 0) & isExtreme(common_)) ? common_ : sum / (scale * k);
    if (partial == 0) {
      return mean;
    }
    const Real p = powerOfTwoFrom<Real>(partial);
    const V scaled = sum * (1 / p);  // A sum that overflowed has a huge mean, or has cancelled.
    const V exact = overflowed ? scaled * (1 / shrink_) : scaled;
    const V bridged =
        withSignOf(exact, (magnitude(exact) * p + offsetOfBridge(k, p)) * (1 / (2 * p - k)));
    return isExtreme(mean) ? mean : (magnitude(exact) < 2 * range_.leastNormal ? bridged : exact);
  }

 private:
  REGLOO_DEVICE static V magnitude(V value) { return -value > value ? -value : value; }
  REGLOO_DEVICE static V withSignOf(V sign, V size) { return sign < 0 ? -size : size; }

  REGLOO_DEVICE auto isExtreme(V value) const {
    return (magnitude(value) < range_.leastNormal) | (magnitude(value) >= range_.huge);
  }
  REGLOO_DEVICE Real offsetOfBridge(Real k, Real p) const {
    return 2 * range_.leastNormal * (p - k);
  }

  Real ranks_;
  Real shrink_;
  OrdinaryRange<Real> range_;
  V sum_ = -V{};
  V shrunkSum_ = -V{};  // Takes over where `sum_` overflows.
  V common_{};          // The value of all sources so far, or 0 if they differ.
  bool empty_ = true;
};

/// A quicker way to the result of `FloatAverage`, in the lanes of a vector where it has no
/// `doubts`. That result is then never NaN.
template <typename Real, typename V>
class OrdinaryAverage {
 public:
  using Mask = decltype(V{} != V{});

  OrdinaryAverage(int ranks, OrdinaryRange<Real> range)
      : ranks_(ranks), least_(4 * range.leastNormal), most_(range.huge / 4) {}

  void add(V value, int partial) {
    if (partial == 0) {
      sum_ += value;
    } else {
      doubts_ |= isNearLimit(value, 1);
      sum_ += value * powerOfTwoFrom<Real>(partial);
    }
  }

  Mask doubts(int partial) const { return doubts_ | isNearLimit(sum_, scaleOf(partial)); }

  V result(int partial) const {
    const bool divides = partial == 0 && (ranks_ & (ranks_ - 1)) != 0;
    return divides ? sum_ / static_cast<Real>(ranks_) : sum_ * (1 / scaleOf(partial));
  }

 private:
  Real scaleOf(int partial) const { return powerOfTwoFrom<Real>(partial == 0 ? ranks_ : partial); }

  Mask isNearLimit(V value, Real scale) const {
    const auto size = V(Mask(value) & ~Mask(-V{}));
    return (size != 0) ^ ((size >= least_ * scale) & (size < most_ * scale));
  }

  int ranks_;
  Real least_;
  Real most_;
  V sum_ = -V{};
  Mask doubts_{};
};

}  // namespace
}  // namespace regloo
