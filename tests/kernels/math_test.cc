#include "gloo/math.h"

#include <gtest/gtest.h>

#include <array>
#include <climits>
#include <cmath>
#include <complex>

#include "gloo/short_names.h"
#include "tests/kernels/careless_mode.h"

namespace regloo {
namespace {

using gloo::Op;
using gloo::detail::recognizeOp;
using Function = void (*)(void*, const void*, const void*, size_t);
template <typename T>
using InPlace = void (*)(T*, const T*, size_t);

/// Whether both forms of an operator turn {2, 5} and {3, 4} into {first, second}.
template <typename T>
bool gives(Function function, InPlace<T> inPlace, int first, int second) {
  std::array<T, 2> a = {T(2), T(5)};
  const std::array<T, 2> b = {T(3), T(4)};
  std::array<T, 2> c{};
  function(c.data(), a.data(), b.data(), c.size());
  inPlace(a.data(), b.data(), a.size());
  return c == std::array<T, 2>{T(first), T(second)} && a == c;
}

template <typename T>
class Math : public testing::Test {};

using ElementTypes =
    testing::Types<bool, char, long long, float, gloo::float16, gloo::bfloat16, long double>;
TYPED_TEST_SUITE(Math, ElementTypes, );

TYPED_TEST(Math, HasFourOperatorsInTwoForms) {
  using T = TypeParam;
  EXPECT_TRUE(gives<T>(&gloo::sum<T>, &gloo::sum<T>, 5, 9));
  EXPECT_TRUE(gives<T>(&gloo::product<T>, &gloo::product<T>, 6, 20));
  EXPECT_TRUE(gives<T>(&gloo::min<T>, &gloo::min<T>, 2, 4));
  EXPECT_TRUE(gives<T>(&gloo::max<T>, &gloo::max<T>, 3, 5));
}

TEST(Math, NeedsOnlyTheOperatorInUse) {
  using T = std::complex<double>;
  EXPECT_TRUE(gives<T>(&gloo::sum<T>, &gloo::sum<T>, 5, 9));
  EXPECT_TRUE(gives<T>(&gloo::product<T>, &gloo::product<T>, 6, 20));
}

TEST(Math, SignedOverflowWraps) {
  int value = INT_MAX;
  const int one = 1;
  gloo::sum(&value, &one, 1);
  EXPECT_EQ(value, INT_MIN);
}

template <typename T>
void expectMinAndMaxKeepNaN() {
  for (const InPlace<T> op : {InPlace<T>(gloo::min), InPlace<T>(gloo::max)}) {
    std::array<T, 3> a = {NAN, 1, -0.0F};
    const std::array<T, 3> b = {1, NAN, 0.0F};
    op(a.data(), b.data(), a.size());
    EXPECT_TRUE(std::isnan(a[0]));
    EXPECT_TRUE(std::isnan(a[1]));
    EXPECT_TRUE(std::signbit(a[2]));
  }
}

TEST(Math, MinAndMaxKeepNaNInEitherOperand) {
  expectMinAndMaxKeepNaN<float>();
  expectMinAndMaxKeepNaN<long double>();
}

TEST(Math, IgnoresAndKeepsTheFloatingPointMode) {
  using Floats = std::array<float, 2>;
  Floats a = {0x1p-149F, 1};
  const Floats b = {0x1p-149F, 0x1p-30F};
  {
    const test::CarelessMode mode;
    gloo::sum(a.data(), b.data(), a.size());
    EXPECT_TRUE(test::CarelessMode::isInForce());
  }
  EXPECT_EQ(a, (Floats{0x1p-148F, 1}));
}

template <typename Pointer>
void expectRecognition() {
  EXPECT_EQ(recognizeOp<int>(Pointer(&gloo::sum<int>)), Op::Sum);
  EXPECT_EQ(recognizeOp<int>(Pointer(&gloo::product<int>)), Op::Product);
  EXPECT_EQ(recognizeOp<int>(Pointer(&gloo::min<int>)), Op::Min);
  EXPECT_EQ(recognizeOp<int>(Pointer(&gloo::max<int>)), Op::Max);
  EXPECT_EQ(recognizeOp<int>(Pointer([](auto...) {})), Op::Custom);
  EXPECT_EQ(recognizeOp<int>(Pointer(nullptr)), Op::Custom);
}

TEST(RecognizeOp, KnowsTheBuiltInOperatorsInBothForms) {
  expectRecognition<Function>();
  expectRecognition<InPlace<int>>();
}

TEST(RecognizeOp, TakesTheOperatorOfAnotherTypeAsCustom) {
  EXPECT_EQ(recognizeOp<int>(Function(&gloo::sum<float>)), Op::Custom);
}

TEST(RecognizeOp, TakesEverythingOnOpaqueTypesAsCustom) {
  struct NoOperators {};
  using Complex = std::complex<float>;
  EXPECT_EQ(recognizeOp<NoOperators>(Function(nullptr)), Op::Custom);
  EXPECT_EQ(recognizeOp<NoOperators>(InPlace<NoOperators>(nullptr)), Op::Custom);
  EXPECT_EQ(recognizeOp<Complex>(Function(&gloo::sum<Complex>)), Op::Custom);
}

TEST(RoundUp, GivesTheNextMultiple) {
  EXPECT_EQ(gloo::roundUp(0, 8), 0);
  EXPECT_EQ(gloo::roundUp(1, 8), 8);
  EXPECT_EQ(gloo::roundUp(24, 8), 24);
  EXPECT_EQ(gloo::roundUp(-9, 8), -8);
  EXPECT_EQ(gloo::roundUp<uint32_t>(UINT32_MAX - 1, 5), UINT32_MAX);
}

TEST(Log2Ceil, StepsJustAfterEachPowerOfTwo) {
  EXPECT_EQ(gloo::log2ceil(0), 0U);
  for (uint32_t k = 0; k < 32; ++k) {
    EXPECT_EQ(gloo::log2ceil(1U << k), k);
    EXPECT_EQ(gloo::log2ceil((1U << k) + 1), k + 1);
  }
}

}  // namespace
}  // namespace regloo
