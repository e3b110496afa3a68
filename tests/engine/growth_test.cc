// Very many calls in flight. What these cost is measured by benchmarks/growth.

#include <algorithm>
#include <numeric>
#include <random>

#include "common/limits.h"
#include "gloo/connect.h"
#include "tests/engine/victims.h"
#include "tests/support/sanitizer.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;

constexpr int kMany = 30'000;

void waitForAll(const std::vector<gloo::Work>& works) {
  for (const gloo::Work& work : works) {
    work.wait();
  }
}

gloo::Work startSum(const Context& context, int& value, uint32_t tag) {
  gloo::Call call;
  call.collective = gloo::CollectiveKind::Allreduce;
  call.setElementType<int>();
  call.input = call.output = &value;
  call.count = 1;
  call.tag = tag;
  return context->start(call);
}

using Growth = WiringTest;

TEST_P(Growth, OneRankMayBeFarAheadOfTheOthers) {
  for (const bool freshTags : {false, true}) {
    const SharedCounter started;
    runProcesses(3, GetParam(), [&](const Context& context) {
      std::vector<int> data(kMany);
      std::iota(data.begin(), data.end(), 0);
      started.await(context->rank == 0 ? 0 : 1);
      std::vector<gloo::Work> works(kMany);
      for (int call = 0; call < kMany; call++) {
        works[call] = startSum(context, data[call], freshTags ? call : 0);
      }
      started.add();
      waitForAll(works);
      for (int call = 0; call < kMany; call++) {
        ASSERT_EQ(data[call], 3 * call);
      }
    });
  }
}

TEST_P(Growth, ATimeoutBehindManyCallsStillNamesTheLateRank) {
  const SharedCounter failed;
  runProcesses(2, GetParam(), [&](const Context& context) {
    if (context->rank == 1) {
      return failed.await(1);
    }
    context->setTimeout(2s);
    std::vector<int> data(kMany);
    std::vector<gloo::Work> works;
    EXPECT_THAT(errorOf<gloo::IoException>([&] {
                  for (int& value : data) {
                    works.push_back(startSum(context, value, 0));
                  }
                  works.back().wait();
                }),
                AllOf(HasSubstr("rank 1"), HasSubstr("has not entered it")));
    failed.add();
  });
}

TEST_P(Growth, MessagesMatchInAnyOrder) {
  const SharedCounter sent;
  runProcesses(2, GetParam(), [&](const Context& context) {
    std::vector<int> tags(kMany);
    std::iota(tags.begin(), tags.end(), 0);
    std::shuffle(tags.begin(), tags.end(), std::mt19937(context->rank));
    std::vector<gloo::Work> works;
    if (context->rank == 0) {
      for (const int& tag : tags) {
        works.push_back(context->sendAsync(&tag, 1, 1, tag));
      }
      sent.add();
      return waitForAll(works);
    }
    sent.await(1);
    for (const int tag : tags) {
      int value = -1;
      context->recv(&value, 1, 0, tag);
      ASSERT_EQ(value, tag);
    }
  });
}

TEST_P(Growth, ReceivesFromOneRankOrAnyMatchInTheOrderOfTheirPosting) {
  runProcesses(3, GetParam(), [&](const Context& context) {
    std::array<int, 4> got{};
    std::vector<gloo::Work> works;
    for (int index = 0; context->rank == 0 && index < 4; index++) {
      works.push_back(context->recvAsync(&got[index], 1, index % 2 == 0 ? gloo::kAnySource : 1, 7));
    }
    context->barrier();
    for (int value = 1; context->rank == 1 && value <= 4; value++) {
      context->send(&value, 1, 0, 7);
    }
    waitForAll(works);
    EXPECT_TRUE(context->rank != 0 || got == (std::array{1, 2, 3, 4}));
  });
}

REGLOO_ON_WIRINGS(Growth, Wiring::Shm, Wiring::Tcp);

TEST(Limits, TooManyRanksAreRefused) {
  const TempDirectory directory;
  const gloo::ConnectOptions options{0, 100'000'000, "file://" + directory.path().string(), "shm"};
  EXPECT_THAT(errorOf<gloo::EnforceNotMet>([&] { gloo::connect(options); }),
              HasSubstr("at most 1048576 ranks"));
}

TEST(Limits, TooManyCallsInFlightAreRefused) {
  REGLOO_SKIP_IF_SANITIZED("a million calls take too much memory");
  runThreads(2, Wiring::Shm, [](const Context& context) {
    int value = 5;
    if (context->rank == 1) {
      context->setTimeout(gloo::kNoTimeout);
      EXPECT_THROW(context->recv(&value, 1, 0, 1), gloo::IoException);  // When rank 0 has left.
      return;
    }
    const auto buffer = context->createUnboundBuffer(&value, sizeof value);
    for (size_t call = 0; call < kMostInFlight; call++) {
      buffer->recv(1, call);
    }
    EXPECT_THAT(errorOf<gloo::InvalidOperationException>([&] { context->barrier(); }),
                HasSubstr("1048576 calls in flight"));
  });
}

}  // namespace
}  // namespace regloo::test
