// When a wait spins, yields and sleeps. What that gains is measured by benchmarks/compare.py.

#include <gtest/gtest.h>

#include "engine/base/spin_backoff.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;

constexpr SpinLimits kLimits{.spins = 100, .spinning = 50us, .yielding = 2ms};

int countSpins(WaitPolicy& policy) {
  int spins = 0;
  for (SpinBackoff backoff(policy, kLimits); backoff.spin();) {
    spins++;
  }
  return spins;
}

TEST(Waiting, SpinsUnlessRanksShareCores) {
  WaitPolicy policy;
  EXPECT_EQ(countSpins(policy), kLimits.spins);
  policy.oversubscribed = true;
  EXPECT_EQ(countSpins(policy), 0);
}

TEST(Waiting, StopsYieldingOnlyWhenLongYieldsRecur) {
  WaitPolicy policy;
  const auto now = Clock::now();
  policy.noteYield(now, 3ms);
  EXPECT_TRUE(policy.mayYield(now));
  for (int yield = 0; yield < 100; yield++) {
    policy.noteYield(now, 1us);
  }
  policy.noteYield(now, 3ms);
  EXPECT_TRUE(policy.mayYield(now));
  for (int yield = 0; yield < 10; yield++) {
    policy.noteYield(now, 3ms);
  }
  EXPECT_FALSE(policy.mayYield(now + 100ms));
  EXPECT_TRUE(policy.mayYield(now + 1s));
}

TEST(Waiting, UnderAQuotaSleepsAfterAShortSpin) {
  WaitPolicy policy;
  policy.rationed = true;
  SpinBackoff backoff(policy, kLimits);
  const auto now = Clock::now();
  EXPECT_TRUE(backoff.pause(now));
  EXPECT_FALSE(backoff.pause(now + kLimits.spinning));
}

TEST(Waiting, DoesNotSpinAgainSoonAfterSpinningInVain) {
  WaitPolicy policy;
  policy.rationed = true;
  SpinBackoff(policy, kLimits).giveUp(Clock::now() + 1h);
  EXPECT_EQ(countSpins(policy), 0);
  SpinBackoff(policy, kLimits).giveUp(Clock::now() - 1s);
  EXPECT_EQ(countSpins(policy), 0) << "a wait that has not spun has learned nothing";
  policy.noteFutileSpin(Clock::now() - 1s);
  EXPECT_GT(countSpins(policy), 0);
}

}  // namespace
}  // namespace regloo::test
