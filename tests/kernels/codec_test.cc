#include "kernels/codec.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include "gloo/half.h"
#include "kernels/instruction_set.h"

namespace regloo {
namespace {

using gloo::Compression;

constexpr size_t kCount = 64 * 300;
constexpr float kFloatInfinity = std::numeric_limits<float>::infinity();

template <typename T>
std::vector<T> generate(const std::function<float(size_t index, float normal)>& make) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<T> values(kCount);
  for (size_t index = 0; index < kCount; index++) {
    values[index] = T(make(index, normal(random)));
  }
  return values;
}

template <typename T>
std::vector<T> gradients() {
  return generate<T>([](size_t /*index*/, float normal) { return normal / 100; });
}

/// Every kind of value. In successive blocks, more and more of the bits are cleared.
template <typename T>
std::vector<T> randomBits(bool thinning) {
  std::mt19937_64 random(2);
  std::vector<T> values(kCount);
  for (size_t index = 0; index < kCount; index++) {
    uint64_t bits = random();
    for (size_t times = thinning ? index / 64 % 9 : 0; times > 0; times--) {
      bits &= random();
    }
    std::memcpy(static_cast<void*>(&values[index]), &bits, sizeof(T));
  }
  return values;
}

template <typename T>
bool sameBits(const std::vector<T>& a, const std::vector<T>& b) {
  return std::memcmp(static_cast<const void*>(a.data()), b.data(), a.size() * sizeof(T)) == 0;
}

class Codecs : public testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    if (GetParam().kernels == nullptr) {
      GTEST_SKIP() << "this CPU lacks " << GetParam().name;
    }
  }

  template <typename T>
  struct Trip {
    std::vector<T> values;
    double ratio;
  };

  /// Packs at an odd address, compares with the portable codec, and unpacks.
  template <typename T>
  static Trip<T> travel(const std::vector<T>& values, Compression compression,
                        float* residual = nullptr) {
    const auto codecIn = [&](const KernelTable& table) -> const Codec& {
      return table[static_cast<size_t>(gloo::dataTypeOf<T>())]
          .codecs[static_cast<size_t>(compression)];
    };
    const Codec& codec = codecIn(*GetParam().kernels);
    const size_t bytes = values.size() * sizeof(T);
    const size_t blocks = bytes / codec.blockBytes;
    const auto pack = [&](const Codec& with, float* losses) {
      std::vector<char> packed(1 + bytes + blocks);
      packed.resize(
          1 + with.pack(&packed[1], reinterpret_cast<const char*>(values.data()), blocks, losses));
      return packed;
    };
    const std::vector<char> packed = pack(codec, residual);
    EXPECT_TRUE(packed == pack(codecIn(kPortableKernels), nullptr));
    Trip<T> trip{values, static_cast<double>(bytes) / static_cast<double>(packed.size() - 1)};
    char* const plain = reinterpret_cast<char*>(trip.values.data());
    EXPECT_FALSE(codec.unpack(plain, blocks, &packed[1], packed.size() - 2));
    std::memset(plain, 0x55, bytes);
    EXPECT_TRUE(codec.unpack(plain, blocks, &packed[1], packed.size() - 1));
    return trip;
  }

  template <typename T>
  static double exactRatio(const std::vector<T>& values) {
    const Trip<T> trip = travel(values, Compression::Auto);
    EXPECT_TRUE(sameBits(trip.values, values));
    return trip.ratio;
  }

  template <typename T>
  static void checkExact(double leastRatio) {
    SCOPED_TRACE(gloo::toString(gloo::dataTypeOf<T>()));
    const auto withZeros = [](auto isZero) {
      return generate<T>(
          [&](size_t index, float normal) { return isZero(index, normal) ? 0 : normal; });
    };
    EXPECT_GT(exactRatio(gradients<T>()), leastRatio);
    EXPECT_GT(exactRatio(withZeros([](size_t index, float) { return index / 200 % 3 == 0; })),
              1.38 * leastRatio);
    EXPECT_GT(exactRatio(withZeros([](size_t, float normal) { return normal < 0; })), 1.7);
    EXPECT_EQ(exactRatio(std::vector<T>(kCount, T(0.0F))), 64 * sizeof(T));
    EXPECT_GT(exactRatio(std::vector<T>(kCount, T(-0.0F))), 0.99);
    EXPECT_GT(exactRatio(randomBits<T>(false)), 0.99);
    EXPECT_GT(exactRatio(randomBits<T>(true)), 1);
  }

  /// `bound(value, largest)` is the error allowed beside the largest finite value of a block.
  template <typename T, typename Bound>
  static void checkLossy(Compression compression, double ratio, Bound bound) {
    SCOPED_TRACE(gloo::toString(gloo::dataTypeOf<T>()));
    const auto special = generate<T>([](size_t index, float normal) {
      const std::array values{kFloatInfinity, -kFloatInfinity, std::nanf("")};
      return index % 7 == 0 ? values[index % 3] : normal;
    });
    for (const auto& values :
         {gradients<T>(), special, randomBits<T>(false), randomBits<T>(true)}) {
      std::vector<float> residual(kCount);
      const Trip<T> trip = travel(values, compression, residual.data());
      EXPECT_DOUBLE_EQ(trip.ratio, ratio);
      EXPECT_TRUE(sameBits(travel(trip.values, compression).values, trip.values));
      for (size_t index = 0; index < kCount; index++) {
        const auto value = static_cast<float>(values[index]);
        const auto rounded = static_cast<float>(trip.values[index]);
        if (!std::isfinite(value)) {
          ASSERT_TRUE(std::isnan(value) ? std::isnan(rounded) : rounded == value) << index;
          ASSERT_EQ(residual[index], 0);
          continue;
        }
        float largest = 0;
        for (size_t other = 0; other < kQuantisedElements; other++) {
          const float size =
              std::abs(static_cast<float>(values[index - index % kQuantisedElements + other]));
          largest = std::isfinite(size) ? std::max(largest, size) : largest;
        }
        ASSERT_LE(std::abs(value - rounded), std::max(bound(value, largest), 0x1p-127F)) << index;
        ASSERT_EQ(residual[index], value - rounded);
      }
    }
  }
};

TEST_P(Codecs, ExactOnesKeepEveryBitAndShrinkGradients) {
  checkExact<gloo::float16>(1.1);
  checkExact<gloo::bfloat16>(1.39);
  checkExact<float>(1.16);
  checkExact<double>(1.08);
}

TEST_P(Codecs, BFloat16RoundsToNearestAndStaysFinite) {
  checkLossy<float>(Compression::BFloat16, 2,
                    [](float value, float /*largest*/) { return std::abs(value) / 256; });
  const std::vector huge(kCount, std::numeric_limits<float>::max());
  EXPECT_TRUE(std::isfinite(travel(huge, Compression::BFloat16).values[0]));
}

TEST_P(Codecs, Int8KeepsToItsBound) {
  const auto below = [](float most) {
    return [most](float /*value*/, float largest) {
      return largest / (largest > 0.98F * most ? 63.0F : 126.0F);
    };
  };
  const float most = std::numeric_limits<float>::max();
  checkLossy<float>(Compression::Int8, 64.0 / 17, below(most));
  checkLossy<gloo::bfloat16>(Compression::Int8, 32.0 / 17, below(most));
  checkLossy<gloo::float16>(Compression::Int8, 32.0 / 17, below(65504));
}

INSTANTIATE_TEST_SUITE_P(, Codecs, testing::ValuesIn(instructionSets()),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace regloo
