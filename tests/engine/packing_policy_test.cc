#include "engine/pack/packing_policy.h"

#include <gtest/gtest.h>

namespace regloo {
namespace {

using namespace std::chrono_literals;

constexpr size_t kFrame = 250'000;

/// Returns the latest news after so many frames, each of which kept the receiver waiting.
std::optional<Pace> receive(PaceMeter& meter, int frames, Clock::duration wait) {
  std::optional<Pace> latest;
  for (int frame = 0; frame < frames; frame++) {
    meter.beginFrame();
    if (wait > 0s) {
      meter.noteWait(kFrame, Clock::time_point());
      meter.noteWait(kFrame, Clock::time_point(wait));
    }
    meter.endFrame();
    if (const auto news = meter.takeNews()) {
      latest = news;
    }
  }
  return latest;
}

/// How many of 160 frames it packs.
int countPacked(PackingPolicy& policy, size_t packedBytes, Clock::duration time) {
  int packed = 0;
  for (int frame = 0; frame < 160; frame++) {
    if (policy.mayPay(kFrame) && policy.takeTurn()) {
      policy.record(kFrame, packedBytes, time);
      packed++;
    }
  }
  return packed;
}

TEST(PaceMeter, SaysNothingOfAFastLinkAlthoughItsSenderStallsNowAndThen) {
  PaceMeter meter;
  for (int stall = 0; stall < 10; stall++) {
    EXPECT_FALSE(receive(meter, 40, 50us));
    EXPECT_FALSE(receive(meter, 1, 1s));
  }
}

TEST(PaceMeter, FollowsALinkThatSlowsDownAndRecovers) {
  PaceMeter meter;
  EXPECT_GT(receive(meter, 3, 2ms), Pace::zero());
  EXPECT_GT(receive(meter, 100, 2ms), 5ns);
  EXPECT_FALSE(receive(meter, 100, 2ms));
  EXPECT_EQ(receive(meter, 400, 0ms), Pace::zero());
}

TEST(PaceMeter, ForgetsALinkThatItCanNoLongerTime) {
  PaceMeter meter;
  receive(meter, 100, 2ms);
  int missed = 0;
  for (; missed < 10'000 && meter.takeNews() != Pace::zero(); missed++) {
    meter.missFrame();
  }
  EXPECT_EQ(missed, 4096);
  EXPECT_GT(receive(meter, 1, 2ms), Pace::zero());
}

TEST(PackingPolicy, PacksWhileThatSavesBytesAndFitsIntoTheWait) {
  PackingPolicy policy;
  EXPECT_EQ(countPacked(policy, kFrame / 2, 50us), 0);
  policy.setPace(8ns);
  EXPECT_EQ(countPacked(policy, kFrame * 7 / 8, 50us), 160);
  EXPECT_LT(countPacked(policy, kFrame + 100, 50us), 16);
  EXPECT_GT(countPacked(policy, kFrame * 7 / 8, 50us), 140);
  policy.setPace(Pace(150));
  EXPECT_LT(countPacked(policy, kFrame / 2, 50us), 16);
}

TEST(PackingPolicy, IgnoresOneFrameThatWasInterrupted) {
  PackingPolicy policy;
  policy.setPace(8ns);
  policy.record(kFrame, kFrame / 2, 50us);
  policy.record(kFrame, kFrame / 2, 1s);
  EXPECT_EQ(countPacked(policy, kFrame / 2, 50us), 160);
}

}  // namespace
}  // namespace regloo
