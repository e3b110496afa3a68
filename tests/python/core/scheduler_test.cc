#include <gmock/gmock.h>

#include <random>

#include "tests/python/core/operations.h"

namespace regloo::python {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Scheduler, OverlappingSumsActInOrder) {
  onTwoRanks([](Rank& rank) {
    std::mt19937 random(3);
    std::vector<int> data(64, 1);
    std::vector<int> expected = data;
    OperationPointer latest;
    for (int i = 0; i < 100; i++) {
      const size_t first = random() % 56;
      const size_t count = 1 + random() % 8;
      latest = rank.sum({&data[first], count});
      for (int& value : std::span(&expected[first], count)) {
        value *= 2;
      }
    }
    finish(latest);
    EXPECT_EQ(data, expected);
  });
}

TEST(Scheduler, ALongChainNeedsNobodyToWait) {
  onTwoRanks([](Rank& rank) {
    int value = 0;
    OperationPointer latest;
    for (int i = 0; i < 500; i++) {
      latest = rank.sum(value);
    }
    test::eventually("the chain has finished", [&] { return latest->finished(); });
    EXPECT_FALSE(latest->error());
  });
}

TEST(Scheduler, ADelayOnOneRankHoldsUpNothingElseAndChangesNoMatch) {
  Signal overtaken;
  onTwoRanks([&](Rank& rank) {
    int first = 1;
    int second = 100;
    const int message = 10;
    if (rank.number == 0) {
      rank.receive(first);
    }
    rank.sum(first);
    const OperationPointer later =
        rank.submit(Operation::Kind::Collective, "", [&](Operation& own) {
          own.onStart([&own] { own.add(gloo::Call()); });
          if (rank.number == 1) {
            own.then([&] { overtaken.raise(); });
          }
        });
    const OperationPointer latest = rank.sum(second);
    if (rank.number == 1) {
      overtaken.await();
      EXPECT_FALSE(later->waitFor(0ms)) << "It finished before the first sum.";
      finish(rank.send(message));
    }
    finish(latest);
    EXPECT_EQ(first, 11);
    EXPECT_EQ(second, 200);
  });
}

TEST(Scheduler, ADelayedSendIsNotOvertakenOnItsRoute) {
  onTwoRanks([](Rank& rank) {
    std::array values{1, 7, 9};
    if (rank.number == 0) {
      rank.sum(values[0]);
      rank.send(values[0]);
      const OperationPointer second = rank.send(values[1]);
      finish(rank.send(values[2], /*tag=*/1));
      finish(second);
    } else {
      std::array<int, 3> received{};
      finish(rank.receive(received[2], /*tag=*/1));
      rank.sum(values[0]);
      finish(rank.receive(received[0]));
      finish(rank.receive(received[1]));
      EXPECT_THAT(received, ElementsAre(2, 7, 9));
    }
    finish(rank.barrier());
  });
}

TEST(Scheduler, AReceiveWritesOnlyAfterTheCallsBeforeIt) {
  onTwoRanks([](Rank& rank) {
    int value = 1;
    if (rank.number == 0) {
      rank.sum(value);
      finish(rank.receive(value));
      EXPECT_EQ(value, 50);
    } else {
      const int message = 50;
      finish(rank.send(message));
      finish(rank.sum(value));
      EXPECT_EQ(value, 2);
    }
  });
}

TEST(Scheduler, NobodyLeavesABarrierBeforeEveryRanksStepsHaveRun) {
  Signal entered;
  std::atomic<int> steps = 0;
  onTwoRanks([&](Rank& rank) {
    int late = 0;
    const int message = 1;
    if (rank.number == 0) {
      rank.receive(late);
    }
    rank.submit(Operation::Kind::Collective, "", [&](Operation& own) {
      own.uses({Region(&late, sizeof(late)), Access::Read});
      own.onStart([&] { steps++; });
    });
    const OperationPointer barrier = rank.barrier();
    if (rank.number == 0) {
      entered.raise();
    } else {
      entered.await();
      EXPECT_FALSE(barrier->waitFor(20ms));
      finish(rank.send(message));
    }
    finish(barrier);
    EXPECT_EQ(steps, 2);
  });
}

TEST(Scheduler, ACollectiveTimesTheReceiveThatItFollows) {
  Signal failed;
  onTwoRanks([&](Rank& rank) {
    if (rank.number == 1) {
      return failed.await();
    }
    int value = 0;
    rank.timeout = 50ms;
    rank.receive(value);
    const OperationPointer sum = rank.sum(value);
    test::eventually("the sum has failed", [&] { return sum->finished(); });
    EXPECT_THAT(failureOf(sum), HasSubstr("Timed out waiting 50ms for recv"));
    failed.raise();
  });
}

TEST(Scheduler, ACollectiveThatIsRefusedAtOnceTakesNoTag) {
  onTwoRanks([](Rank& rank) {
    if (rank.number == 0) {
      const auto refuse = [](Operation& own) { own.onStart([] { throw std::bad_alloc(); }); };
      EXPECT_THROW(rank.submit(Operation::Kind::Collective, "", refuse), std::bad_alloc);
    }
    int value = 1;
    finish(rank.sum(value));
    EXPECT_EQ(value, 2);
  });
}

TEST(Scheduler, ADelayedCollectiveThatCannotStartFailsEveryRank) {
  Signal delayed;
  onTwoRanks([&](Rank& rank) {
    int value = 1;
    if (rank.number == 1) {
      delayed.await();
      EXPECT_THAT(test::errorOf<gloo::IoException>([&] {
                    finish(rank.send(value));
                    finish(rank.sum(value));
                  }),
                  HasSubstr("no room"));
      return;
    }
    rank.receive(value);
    const OperationPointer doomed =
        rank.submit(Operation::Kind::Collective, "", [&](Operation& own) {
          own.uses({Region(&value, sizeof(value)), Access::Read});
          own.onStart([] { throw std::length_error("no room"); });
        });
    delayed.raise();
    EXPECT_THROW(finish(doomed), std::length_error);
  });
}

TEST(Scheduler, TagsAreUsedAgainOnlyOnceTheyAreFree) {
  onTwoRanks([](Rank& rank) {
    std::array values{1, 100};
    const int message = 10;
    if (rank.number == 0) {
      rank.receive(values[0]);
    }
    rank.sum(values[0]);
    for (uint32_t i = 1; i < Scheduler::kTags; i++) {
      rank.submit(Operation::Kind::Collective, "", [](Operation& /*own*/) {});
    }
    const OperationPointer latest = rank.sum(values[1]);
    if (rank.number == 1) {
      finish(rank.send(message));
    }
    finish(latest);
    EXPECT_THAT(values, ElementsAre(11, 200));
  });
}

}  // namespace
}  // namespace regloo::python
