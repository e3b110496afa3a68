#include "gloo/half.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <sstream>
#include <type_traits>

#include "tests/kernels/careless_mode.h"
#include "tests/kernels/reference.h"

namespace regloo {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename Half>
class Halves : public testing::Test {
 protected:
  static_assert(sizeof(Half) == 2);
  static_assert(alignof(Half) == 2);
  static_assert(std::is_trivially_copyable_v<Half> && std::is_standard_layout_v<Half>);
  static_assert(!std::is_convertible_v<Half, float> && !std::is_convertible_v<float, Half>);

  static Half fromBits(unsigned bits) { return std::bit_cast<Half>(static_cast<uint16_t>(bits)); }
  static double valueOf(unsigned bits) { return reference::decode(gloo::dataTypeOf<Half>(), bits); }
};

using HalfTypes = testing::Types<gloo::float16, gloo::bfloat16>;
TYPED_TEST_SUITE(Halves, HalfTypes, );

TYPED_TEST(Halves, EveryValueWidensExactlyAndComesBack) {
  const auto quietNaN = reference::encode(gloo::dataTypeOf<TypeParam>(), NAN);
  for (unsigned bits = 0; bits <= 0xffff; ++bits) {
    const auto wide = static_cast<float>(this->fromBits(bits));
    const bool isNaN = std::isnan(this->valueOf(bits));
    ASSERT_TRUE(isNaN ? std::isnan(wide) : wide == this->valueOf(bits)) << bits;
    ASSERT_EQ(std::signbit(wide), bits >= 0x8000) << bits;
    ASSERT_EQ(TypeParam(wide).x, isNaN ? bits | quietNaN : bits);
  }
}

// The result changes only halfway between two neighbours, so this visits every such boundary.
TYPED_TEST(Halves, EveryBoundaryRoundsToNearestEven) {
  for (const unsigned sign : {0U, 0x8000U}) {
    for (unsigned bits = sign; std::isfinite(this->valueOf(bits)); ++bits) {
      const double value = this->valueOf(bits);
      const double next = this->valueOf(bits + 1);
      const double step = std::isinf(next) ? value - this->valueOf(bits - 1) : next - value;
      const double tie = value + step / 2;
      const double outward = std::copysign(kInfinity, tie);
      ASSERT_EQ(TypeParam(tie).x, bits + bits % 2);
      ASSERT_EQ(TypeParam(std::nextafter(tie, 0.0)).x, bits);
      ASSERT_EQ(TypeParam(std::nextafter(tie, outward)).x, bits + 1);
      ASSERT_EQ(TypeParam(std::nextafterf(float(tie), 0.0F)).x, bits);
      ASSERT_EQ(TypeParam(std::nextafterf(float(tie), float(outward))).x, bits + 1);
    }
  }
}

TYPED_TEST(Halves, ValuesOutOfRangeBecomeZeroOrInfinity) {
  EXPECT_EQ(TypeParam(1e-300).x, 0);
  EXPECT_EQ(TypeParam(-std::numeric_limits<double>::denorm_min()).x, 0x8000);
  EXPECT_EQ(float(TypeParam(1e300)), kInfinity);
  EXPECT_EQ(float(TypeParam(-1e300)), -kInfinity);
  // All of this NaN's payload is dropped, and it must still not become an infinity.
  EXPECT_TRUE(std::isnan(float(TypeParam(std::bit_cast<double>(0x7ff0000000000001)))));
}

TYPED_TEST(Halves, AreMadeFromAndComparedWithAnyNumber) {
  enum { kThree = 3 };
  for (const auto half : {TypeParam(3), TypeParam(3U), TypeParam(3L), TypeParam(3UL),
                          TypeParam(3ULL), TypeParam(3.0F), TypeParam(3.0), TypeParam(kThree)}) {
    EXPECT_TRUE(half == 3 && half == 3.0);
    EXPECT_TRUE(half == 3UL && half == 3.0F);
    EXPECT_TRUE(half != 4);
  }
  TypeParam half;
  EXPECT_EQ(half.x, 0);
  half = 5;
  EXPECT_EQ(float(half), 5);
}

TYPED_TEST(Halves, HaveArithmetic) {
  const TypeParam six(6);
  const TypeParam four(4);
  EXPECT_EQ(six + four, 10);
  EXPECT_EQ(six - four, 2);
  EXPECT_EQ(six * four, 24);
  EXPECT_EQ(six / four, 1.5);
  TypeParam half = six;
  EXPECT_EQ(half += four, 10);
  EXPECT_EQ(half *= four, 40);
  EXPECT_EQ(half -= six, 34);
  EXPECT_EQ(half /= four, 8.5);
  EXPECT_EQ((std::ostringstream() << half).str(), "8.5");
}

TYPED_TEST(Halves, CompareAsFloatsDo) {
  const TypeParam low(-2);
  const TypeParam high(-1);
  const TypeParam nan(NAN);
  EXPECT_TRUE(low < high && low <= high && high > low && high >= low && low != high);
  EXPECT_TRUE(low <= TypeParam(-2) && low >= TypeParam(-2));
  EXPECT_FALSE(low != TypeParam(-2));
  EXPECT_FALSE(nan < low || nan <= low || nan > low || nan >= low);
  for (unsigned bits = 0; bits <= 0xffff; ++bits) {
    for (const unsigned other : {bits, bits ^ 0x8000, bits ^ 1}) {
      const bool equal = this->valueOf(bits) == this->valueOf(other);
      ASSERT_EQ(this->fromBits(bits) == this->fromBits(other), equal) << bits;
      ASSERT_EQ(this->fromBits(bits) != this->fromBits(other), !equal) << bits;
    }
  }
}

TYPED_TEST(Halves, ConvertAlikeInAnyFloatingPointMode) {
  const auto infinity = reference::encode(gloo::dataTypeOf<TypeParam>(), INFINITY);
  const test::CarelessMode mode;
  for (unsigned bits = 0; bits <= 0xffff; ++bits) {
    const volatile auto wide = static_cast<float>(this->fromBits(bits));
    TypeParam assigned;
    assigned = wide;
    ASSERT_TRUE(bits % 0x8000 > infinity || (TypeParam(wide).x == bits && assigned.x == bits))
        << bits;
  }
}

TEST(BFloat16, RoundsALargeIntegerOnce) {
  const volatile int64_t tie = (int64_t{1} << 62) + (int64_t{1} << 54);
  EXPECT_EQ(float(gloo::bfloat16(tie)), 0x1p62F);
  EXPECT_EQ(float(gloo::bfloat16(tie + 1)), 0x1.02p62F);
  EXPECT_EQ(float(gloo::bfloat16(-tie - 1)), -0x1.02p62F);
  EXPECT_EQ(float(gloo::bfloat16(UINT64_MAX)), 0x1p64F);
}

TEST(Float16, ConvertsByGloosNames) {
  EXPECT_EQ(gloo::cpu_float2half_rn(1.0F).x, 0x3c00);
  EXPECT_EQ(gloo::cpu_half2float(gloo::cpu_float2half_rn(65519.0F)), 65504.0F);
}

}  // namespace
}  // namespace regloo
