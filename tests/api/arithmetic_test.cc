// The values that reductions give, where careless arithmetic would give others.

#include <bit>
#include <optional>
#include <stdexcept>

#include "gloo/allreduce.h"
#include "gloo/half.h"
#include "gloo/transport/tcp/device.h"
#include "tests/engine/devices.h"
#include "tests/kernels/careless_mode.h"
#include "tests/support/arithmetic_cases.h"
#include "tests/support/hosts.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using gloo::bfloat16;
using gloo::Op;

constexpr size_t kFewBytes = 1500;
constexpr size_t kManyBytes = 2'500'000;  // For rings, relays and several segments.

class Arithmetic : public WiringTest {};

TEST_P(Arithmetic, AveragesAreRightWithEveryAlgorithm) {
  for (const int size : sweep(GetParam(), {1, 2, 3, 4, 7}, {3, 5})) {
    runThreads(size, GetParam(),
               [](const Context& context) { checkAverages(*context, {kFewBytes}); });
  }
}

TEST_P(Arithmetic, UpTo16RanksRoundHalvesOnce) {
  for (const int size : sweep(GetParam(), {2, 3, 4, 7, 16}, {5})) {
    runThreads(size, GetParam(), [&](const Context& context) {
      for (const size_t bytes : {size_t{1}, kFewBytes, size_t{50'000}}) {
        checkHalvesRoundOnce(*context, {bytes});
      }
    });
  }
}

TEST_P(Arithmetic, MinAndMaxGiveNaNIfAnyRankHasOne) {
  runThreads(5, GetParam(),
             [](const Context& context) { checkMinAndMaxKeepNaN(*context, {kFewBytes}); });
}

// The choppy transport cuts wide elements at any byte.
REGLOO_ON_WIRINGS(Arithmetic, Wiring::Shm, Wiring::Tcp, Wiring::Choppy);

TEST(LargeArithmetic, IsRightOnOneHost) {
  for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
    runThreads(5, wiring, [](const Context& context) {
      checkAverages(*context, {.bytes = kManyBytes / 3, .everyAlgorithm = false});
      checkHalvesRoundOnce(*context, {kManyBytes / 3});
    });
  }
}

TEST(LargeArithmetic, AveragesAreRightAmongManyRanks) {
  runThreads(23, Wiring::OneDevice,
             [](const Context& context) { checkAverages(*context, {kFewBytes}); });
}

TEST(LargeArithmetic, IsRightOnSeveralHosts) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(3);
  for (const std::vector<int>& hostOfRank : {std::vector{0, 1, 0, 2, 0, 2}, {0, 0, 0, 1, 1}}) {
    const auto prepare = [&](int rank) {
      hosts.enter(hostOfRank[rank]);
      return gloo::transport::tcp::CreateDevice({});
    };
    runOn(static_cast<int>(hostOfRank.size()), prepare, [](const Context& context) {
      checkAverages(*context, {kFewBytes});
      checkAverages(*context, {.bytes = kManyBytes / 8, .everyAlgorithm = false});
      checkHalvesRoundOnce(*context, {kFewBytes});
      checkHalvesRoundOnce(*context, {context->size == 5 ? kManyBytes : kManyBytes / 8});
    });
  }
}

TEST(SeveralLocalBuffers, OfHalvesAreSummedWithOneRounding) {
  runThreads(1, Wiring::Shm, [](const Context& context) {
    std::vector<bfloat16> values(7, bfloat16(1));
    values[0] = 256;
    std::vector<bfloat16*> buffers;
    buffers.reserve(values.size());
    for (bfloat16& value : values) {
      buffers.push_back(&value);
    }
    gloo::AllreduceOptions options(context);
    options.setOutputs(buffers, 1);
    options.setReduceFunction(gloo::sum<bfloat16>);
    gloo::allreduce(options);
    EXPECT_EQ(values, std::vector(7, bfloat16(262)));
  });
}

void addFloats(void* out, const void* left, const void* right, size_t count) {
  for (size_t index = 0; index < count; index++) {
    static_cast<float*>(out)[index] =
        static_cast<const float*>(left)[index] + static_cast<const float*>(right)[index];
  }
}

TEST(FloatingPointMode, OfOneRankChangesNoBits) {
  constexpr uint32_t kOne = 0x3f800000;
  runThreads(2, Wiring::Shm, [&](const Context& context) {
    std::optional<CarelessMode> mode;
    if (context->rank == 1) {
      mode.emplace();
    }
    // A subnormal sum, and one that rounds down. From the second call on, the shape is known.
    const auto reduced = [&](const gloo::Reduction& reduction) {
      auto data = std::bit_cast<std::array<float, 2>>(
          std::array{6U, context->rank == 0 ? kOne : 0x30000000U});
      context->allreduce(data.data(), data.size(), reduction);
      return std::bit_cast<std::array<uint32_t, 2>>(data);
    };
    for (int call = 0; call < 5; call++) {
      EXPECT_EQ(reduced(Op::Sum), (std::array{12U, kOne}));
      EXPECT_EQ(reduced(Op::Avg), (std::array{6U, 0x3f000000U}));
      EXPECT_EQ(reduced(addFloats), (std::array{12U, kOne}));
      EXPECT_EQ(CarelessMode::isInForce(), mode.has_value());
    }
  });
}

TEST(FloatingPointMode, IsRestoredWhenACustomFunctionThrows) {
  runThreads(2, Wiring::Shm, [](const Context& context) {
    const CarelessMode mode;
    float value = 1;
    const auto fail = [](void*, const void*, const void*, size_t) { throw std::range_error("no"); };
    EXPECT_ANY_THROW(context->allreduce(&value, 1, fail));
    EXPECT_TRUE(CarelessMode::isInForce());
  });
}

TEST(CustomFunction, DoesNotMatchAnOperatorThatAccumulatesWide) {
  runThreads(3, Wiring::Shm, [](const Context& context) {
    float value = 1;
    const auto reduction = context->rank == 0 ? gloo::Reduction(addFloats) : Op::Avg;
    EXPECT_THAT(errorOf<gloo::Exception>([&] { context->allreduce(&value, 1, reduction); }),
                testing::HasSubstr("(custom)"));
  });
}

}  // namespace
}  // namespace regloo::test
