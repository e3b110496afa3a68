#pragma once

#include <cstddef>
#include <memory>

#include "gloo/common/common.h"
#include "gloo/context.h"
#include "gloo/math.h"
#include "gloo/types.h"

GLOO_NAMESPACE_BEGIN

/// The size in bytes from which a local reduction is worth doing on a GPU.
GLOO_API extern const size_t kOnDeviceThreshold;

/// A collective that is set up once and run any number of times. All ranks construct their
/// algorithms in the same order. Different instances may then run at once, in any order.
class GLOO_API Algorithm {
 public:
  explicit Algorithm(const std::shared_ptr<Context>& context);
  Algorithm(const Algorithm&) = default;
  Algorithm& operator=(const Algorithm&) = default;
  virtual ~Algorithm() noexcept(false) = 0;

  virtual void run() = 0;

 protected:
  std::unique_ptr<transport::Pair>& getPair(int i);
  /// The pairs with the ranks before and after this one, in a ring.
  std::unique_ptr<transport::Pair>& getLeftPair();
  std::unique_ptr<transport::Pair>& getRightPair();

  std::shared_ptr<Context> context_;
  // Not const, so that a vector of algorithms can erase one.
  int contextRank_;
  int contextSize_;
};

enum ReductionType { SUM = 1, PRODUCT = 2, MAX = 3, MIN = 4, CUSTOM = 1000 };

namespace detail {
struct Operands;
}

/// How a class-style algorithm combines elements: x = x op y, commutative and associative.
template <typename T>
class ReductionFunction {
 public:
  using Function = void(T*, const T*, size_t n);

  static const ReductionFunction<T>* sum;
  static const ReductionFunction<T>* product;
  static const ReductionFunction<T>* min;
  static const ReductionFunction<T>* max;

  constexpr ReductionFunction(ReductionType type, Function* fn) : type_(type), fn_(fn) {}

  ReductionType type() const { return type_; }
  void call(T* x, const T* y, size_t n) const { fn_(x, y, n); }

 private:
  friend struct detail::Operands;

  // These are constants, so the pointers to them are ready before any static constructor runs.
  static const ReductionFunction kSum;
  static const ReductionFunction kProduct;
  static const ReductionFunction kMin;
  static const ReductionFunction kMax;

  ReductionType type_;
  Function* fn_;
};

template <typename T>
const ReductionFunction<T> ReductionFunction<T>::kSum(SUM, &gloo::sum<T>);
template <typename T>
const ReductionFunction<T>* ReductionFunction<T>::sum = &kSum;

template <typename T>
const ReductionFunction<T> ReductionFunction<T>::kProduct(PRODUCT, &gloo::product<T>);
template <typename T>
const ReductionFunction<T>* ReductionFunction<T>::product = &kProduct;

template <typename T>
const ReductionFunction<T> ReductionFunction<T>::kMin(MIN, &gloo::min<T>);
template <typename T>
const ReductionFunction<T>* ReductionFunction<T>::min = &kMin;

template <typename T>
const ReductionFunction<T> ReductionFunction<T>::kMax(MAX, &gloo::max<T>);
template <typename T>
const ReductionFunction<T>* ReductionFunction<T>::max = &kMax;

/// Work within one rank, such as a copy between devices.
template <typename T>
class LocalOp {
 public:
  virtual ~LocalOp() noexcept(false) = default;

  virtual void runAsync() = 0;
  virtual void wait() = 0;

  void run() {
    runAsync();
    wait();
  }
};

GLOO_NAMESPACE_END
