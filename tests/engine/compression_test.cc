// Exact packing on slow links, and lossy compression between hosts.

#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <random>

#include "gloo/connect.h"
#include "gloo/half.h"
#include "kernels/workers.h"
#include "tests/engine/devices.h"
#include "tests/engine/sums.h"
#include "tests/support/certificates.h"
#include "tests/support/hosts.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using enum gloo::AlgorithmKind;
using gloo::Compression;
using testing::AllOf;
using testing::HasSubstr;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// From -1 to 1, with rows of zeros that make up a third.
template <typename T>
std::vector<T> gradientsOf(int rank, size_t count) {
  std::minstd_rand random(rank + 1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<T> values(count);
  for (size_t index = 0; index < count; index++) {
    values[index] = T(index / 1000 % 3 == 1 ? 0 : uniform(random));
  }
  return values;
}

template <typename T>
std::vector<double> exactSums(int ranks, size_t count) {
  std::vector<double> sums(count);
  for (int rank = 0; rank < ranks; rank++) {
    const std::vector<T> values = gradientsOf<T>(rank, count);
    for (size_t index = 0; index < count; index++) {
      sums[index] += static_cast<float>(values[index]);
    }
  }
  return sums;
}

template <typename T>
gloo::Call allreduceOf(std::vector<T>& data, Compression compression,
                       gloo::AlgorithmKind algorithm = Auto) {
  gloo::Call call = sumOf(data, algorithm);
  call.compression = compression;
  return call;
}

template <typename T>
std::string_view bitsOf(const std::vector<T>& data) {
  return {reinterpret_cast<const char*>(data.data()), data.size() * sizeof(T)};
}

template <typename T>
void expectSameOnAllRanks(const Context& world, const std::vector<T>& data) {
  std::vector<size_t> hashes(world->size);
  const size_t own = std::hash<std::string_view>()(bitsOf(data));
  world->allgather(&own, hashes.data(), 1);
  EXPECT_THAT(hashes, testing::Each(own));
}

/// What this host sends while all ranks do this.
double bytesSentBy(const Context& world, const std::function<void()>& action) {
  const auto sentSoFar = [&] {
    world->barrier();
    std::ifstream table("/proc/self/net/dev");
    for (std::string word; table >> word && word != std::string(Hosts::kInterface) + ":";) {
    }
    double sent = 0;
    for (int column = 0; column < 9; column++) {
      table >> sent;
    }
    world->barrier();
    return sent;
  };
  const double before = sentSoFar();
  action();
  return sentSoFar() - before;
}

class Compressing : public testing::Test {
 protected:
  void SetUp() override { REGLOO_SKIP_WITHOUT_HOSTS(); }

  void run(const std::vector<int>& hostOfRank, const RankBody& body) const {
    const Hosts hosts(std::ranges::max(hostOfRank) + 1);
    for (int host = 0; !rate_.empty() && host <= std::ranges::max(hostOfRank); host++) {
      hosts.slowDown(host, rate_);
    }
    const TempDirectory directory;
    const auto size = static_cast<int>(hostOfRank.size());
    Processes ranks(size, [&](int rank) {
      hosts.enter(hostOfRank[rank]);
      ::setenv("REGLOO_IFNAME", Hosts::kInterface, 1);
      prepare_();
      body(gloo::connect({rank, size, "file://" + directory.path().string(), "", 60s, "id"}));
    });
    for (int rank = 0; rank < size; rank++) {
      EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
    }
  }

  std::string rate_;
  std::function<void()> prepare_ = [] {};
};

class PackingLink : public Compressing {
 protected:
  static constexpr size_t kCount = 700'001;

  PackingLink() { rate_ = "200mbit"; }

  /// The share of its plain bytes that an action sends, once the link has been timed.
  static double shareSent(const Context& world, size_t plainBytes,
                          const std::function<void()>& action) {
    std::vector<float> data(kCount);
    world->run(allreduceOf(data, Compression::None));
    return bytesSentBy(world, action) / static_cast<double>(plainBytes);
  }

  // With a sanitizer, packing takes too long to pay for more than a few frames.
  static constexpr double kPackedShare = kSanitized ? 1.1 : 0.8;
};

TEST_F(PackingLink, PacksASumWithoutChangingABit) {
  run({0, 1}, [](const Context& world) {
    const auto check = [&]<typename T>(T /*element*/) {
      std::vector<T> plain = gradientsOf<T>(world->rank, kCount);
      plain[5] = T(std::nanf(""));
      std::vector<T> packed = plain;
      const auto share = [&](std::vector<T>& data, Compression compression) {
        return shareSent(world, kCount * sizeof(T),
                         [&] { world->run(allreduceOf(data, compression)); });
      };
      EXPECT_GE(share(plain, Compression::None), 1);
      EXPECT_LT(share(packed, Compression::Auto), kPackedShare);
      EXPECT_TRUE(bitsOf(packed) == bitsOf(plain));
    };
    check(float{});
    check(gloo::bfloat16());
  });
}

TEST_F(PackingLink, PacksMessagesThatComeEarlyOrAreForwarded) {
  run({0, 1, 2}, [](const Context& world) {
    const std::vector<double> expected = gradientsOf<double>(0, kCount / 2);
    std::vector<double> data = gradientsOf<double>(world->rank, expected.size());
    gloo::Call chain = allreduceOf(data, Compression::Auto, Ring);
    chain.collective = gloo::CollectiveKind::Broadcast;
    const size_t bytes = bitsOf(data).size();
    EXPECT_LT(shareSent(world, bytes, [&] { world->run(chain); }), kPackedShare);
    EXPECT_TRUE(data == expected);

    std::vector<double> received(expected.size());
    const auto passOn = [&] {
      const gloo::Work sent = world->sendAsync(data.data(), data.size(), (world->rank + 1) % 3);
      world->barrier();
      EXPECT_EQ(world->recv(received.data(), received.size(), (world->rank + 2) % 3).bytes, bytes);
      sent.wait();
    };
    EXPECT_LT(shareSent(world, bytes, passOn), kPackedShare);
    EXPECT_TRUE(received == expected);
  });
}

TEST_F(PackingLink, NeverPacksUnderTls) {
  const Certificates certificates;
  prepare_ = [&] { certificates.choose(); };
  run({0, 1}, [](const Context& world) {
    std::vector<float> zeros(kCount);
    EXPECT_GE(
        shareSent(world, kCount * sizeof(float), [&] { world->allreduce(zeros.data(), kCount); }),
        1);
  });
}

TEST_F(Compressing, APackedFrameThatTricklesInIsProgress) {
  rate_ = "200kbit";
  run({0, 1}, [](const Context& world) {
    std::vector<float> data(64'000, 1);
    gloo::Call call = allreduceOf(data, Compression::BFloat16);
    call.collective = gloo::CollectiveKind::Reduce;
    call.timeout = 3s;  // The one frame takes 5 s.
    world->run(call);
    EXPECT_EQ(data.back(), world->rank == 0 ? 2 : 1);
  });
}

template <typename T>
void checkLossyAllreduce(const Context& world, Compression compression,
                         gloo::AlgorithmKind algorithm, gloo::Op op) {
  constexpr size_t kCount = 70'003;
  SCOPED_TRACE(gloo::MakeString(toString(gloo::dataTypeOf<T>()), " ", toString(compression), " ",
                                toString(algorithm), " ", toString(op)));
  const int ranks = world->size;
  std::vector<T> data = gradientsOf<T>(world->rank, kCount);
  std::vector<double> expected = exactSums<T>(ranks, kCount);
  for (const auto& [index, value] :
       {std::pair{3, kInfinity}, {40'000, -kInfinity}, {69'000, NAN}}) {
    expected[index] = value;
    data[index] = world->rank == index % ranks ? T(value) : data[index];
  }
  gloo::Call call = allreduceOf(data, compression, algorithm);
  call.op = op;
  world->run(call);
  expectSameOnAllRanks(world, data);

  const double unit =
      (compression == Compression::Int8 ? 1.0 / 126 : 1.0 / 256) + (sizeof(T) == 2 ? 1.0 / 256 : 0);
  const int divisor = op == gloo::Op::Avg ? ranks : 1;
  double squares = 0;
  for (size_t index = 0; index < kCount; index++) {
    const double result = static_cast<float>(data[index]) * static_cast<double>(divisor);
    if (!std::isfinite(expected[index])) {
      ASSERT_TRUE(std::isnan(expected[index]) ? std::isnan(result) : result == expected[index]);
      continue;
    }
    ASSERT_NEAR(result, expected[index], ranks * unit * ranks) << index;
    squares += std::pow(result - expected[index], 2);
  }
  EXPECT_LT(std::sqrt(squares / kCount), ranks * unit);
}

TEST_F(Compressing, AllRanksGetTheSameBitsWithinTheBound) {
  for (const std::vector<int>& hosts :
       {std::vector{0, 1}, {0, 1, 2}, {0, 0, 1, 1}, {0, 1, 1, 2, 1}}) {
    run(hosts, [](const Context& world) {
      for (const auto algorithm : gloo::algorithmsFor(gloo::CollectiveKind::Allreduce)) {
        checkLossyAllreduce<float>(world, Compression::Int8, algorithm, gloo::Op::Sum);
      }
      for (const auto compression : {Compression::Int8, Compression::BFloat16}) {
        checkLossyAllreduce<float>(world, compression, Auto, gloo::Op::Avg);
        checkLossyAllreduce<gloo::float16>(world, compression, Auto, gloo::Op::Avg);
        checkLossyAllreduce<gloo::bfloat16>(world, compression, Auto, gloo::Op::Sum);
      }
    });
  }
}

TEST_F(Compressing, OnWorkerThreadsGivesTheBitsOfOneThread) {
  prepare_ = [] { Workers::assumeCores(8); };
  run({0, 1}, [](const Context& world) {
    const auto sums = [&] {
      std::vector<float> data = gradientsOf<float>(world->rank, 2'000'003);
      world->run(allreduceOf(data, Compression::Int8));
      return data;
    };
    const std::vector<float> together = sums();
    EXPECT_GT(Workers::width(), 1);
    Workers::assumeCores(1);
    Workers::noteCores(1);
    EXPECT_TRUE(bitsOf(sums()) == bitsOf(together));
  });
}

TEST_F(Compressing, EveryReductionSendsFewerBytesAndRepeatsItsBits) {
  using enum gloo::CollectiveKind;
  constexpr size_t kEach = 200'001;
  run({0, 0, 1, 1}, [](const Context& world) {
    std::vector<float> input = gradientsOf<float>(world->rank, 4 * kEach);
    const std::vector<double> sums = exactSums<float>(4, input.size());
    for (const auto collective : {Allreduce, Reduce, ReduceScatter}) {
      SCOPED_TRACE(toString(collective));
      const bool scatters = collective == ReduceScatter;
      std::vector<float> output(scatters ? kEach : input.size());
      const auto sentWith = [&](Compression compression) {
        gloo::Call call = allreduceOf(output, compression);
        call.collective = collective;
        call.input = input.data();
        double sent = bytesSentBy(world, [&] { world->run(call); });
        world->allreduce(&sent, 1);
        return sent;
      };
      const double plain = sentWith(Compression::None);
      EXPECT_GT(plain / sentWith(Compression::BFloat16), 1.7);
      EXPECT_GT(plain / sentWith(Compression::Int8), 3);
      const std::vector<float> first = output;
      sentWith(Compression::Int8);
      EXPECT_TRUE(output == first);
      for (size_t at = 0; at < output.size() && (collective != Reduce || world->rank == 0); at++) {
        ASSERT_NEAR(output[at], sums[(scatters ? world->rank * kEach : 0) + at], 16.0 / 126) << at;
      }
    }
  });
}

TEST_F(Compressing, TheResidualsMakeUpWhatTheSumLacks) {
  constexpr size_t kCount = 300'007;
  run({0, 1, 1, 2}, [](const Context& world) {
    const std::vector<double> sums = exactSums<float>(world->size, kCount);
    for (const auto algorithm : {Auto, Ring, HalvingDoubling, TwoShot, Tree}) {
      std::vector<float> data = gradientsOf<float>(world->rank, kCount);
      std::vector<float> residual(kCount, 1);
      gloo::Call call = allreduceOf(data, Compression::Int8, algorithm);
      call.residual = residual.data();
      world->run(call);
      world->allreduce(residual.data(), kCount);
      EXPECT_GT(std::ranges::max(residual), 4.001);
      for (size_t index = 0; index < kCount; index++) {
        ASSERT_NEAR(data[index] + residual[index] - 4, sums[index], 1e-5) << toString(algorithm);
      }
    }
  });
}

TEST(Compression, IsExactWithinAHost) {
  runThreads(3, Wiring::Tcp, [](const Context& world) {
    std::vector<float> exact = gradientsOf<float>(world->rank, 100'000);
    std::vector<float> asked = exact;
    world->run(allreduceOf(exact, world->rank == 0 ? Compression::None : Compression::Auto));
    world->run(allreduceOf(asked, Compression::Int8));
    EXPECT_TRUE(asked == exact);
  });
}

TEST(Compression, RanksThatDifferInALossyChoiceAreToldSo) {
  runThreads(2, Wiring::Tcp, [](const Context& world) {
    std::vector<float> data(10);
    const auto call = allreduceOf(data, world->rank == 0 ? Compression::Int8 : Compression::Auto);
    EXPECT_THAT(errorOf<gloo::Exception>([&] { world->run(call); }),
                AllOf(HasSubstr("Ranks disagree"), HasSubstr("compressed to int8"),
                      HasSubstr("without lossy compression")));
  });
}

TEST(Compression, RefusesWhatCannotBeLossy) {
  runThreads(1, Wiring::Tcp, [](const Context& world) {
    const auto refusal = [&](const gloo::Call& call) {
      return errorOf<gloo::EnforceNotMet>([&] { world->run(call); });
    };
    std::vector<int> integers(10);
    EXPECT_THAT(refusal(allreduceOf(integers, Compression::Int8)), HasSubstr("sums and averages"));
    std::vector<float> data(10);
    gloo::Call call = allreduceOf(data, Compression::BFloat16);
    call.op = gloo::Op::Max;
    EXPECT_THAT(refusal(call), HasSubstr("sums and averages"));
    call.op = gloo::Op::Avg;
    call.residual = data.data();
    EXPECT_THAT(refusal(call), HasSubstr("a residual is only for"));
    call.op = gloo::Op::Sum;
    call.residual = &data.back();
    EXPECT_THAT(refusal(call), HasSubstr("the residual overlaps"));
  });
}

}  // namespace
}  // namespace regloo::test
