#include <gmock/gmock.h>

#include "tests/python/core/operations.h"

namespace regloo::python {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(StartQueue, DeferredCallbacksMakeTheirCallsWhereInlineOnesWould) {
  onTwoRanks([](Rank& rank) {
    std::array values{1, 10, 100, 1000, 10000};
    std::vector<std::function<void()>> triggers;
    const auto attach = [&](const std::function<void()>& callback) -> std::function<void()> {
      if (rank.number == 1) {
        return rank.group->queue().defer(callback);
      }
      callback();
      return [] {};
    };
    triggers.push_back(attach([&] {
      attach([&] { finish(rank.sum(values[0])); })();
      finish(rank.sum(values[1]));
    }));
    rank.sum(values[2]);
    triggers.push_back(attach([&] { rank.sum(values[3]); }));
    const OperationPointer latest = rank.sum(values[4]);
    triggers[1]();
    triggers[0]();
    finish(latest);
    EXPECT_THAT(values, ElementsAre(2, 20, 200, 2000, 20000));
  });
}

TEST(StartQueue, ALateCallWithoutAPlaceFailsEveryRank) {
  onTwoRanks([](Rank& rank) {
    int value = 1;
    const uint64_t earlier = StartQueue::logicalTime();
    const std::string error = test::errorOf<gloo::IoException>([&] {
      finish(rank.sum(value));
      const auto inCallback =
          rank.number == 0 ? std::make_unique<StartQueue::Scope>(earlier) : nullptr;
      finish(rank.sum(value));
    });
    EXPECT_THAT(error, HasSubstr("a future's callback started sum after a later sum"));
  });
}

TEST(StartQueue, MessagesPassItUnlessTheyFollowAQueuedCall) {
  onTwoRanks([](Rank& rank) {
    std::array values{1, 7, 9};
    if (rank.number == 0) {
      const auto trigger = rank.group->queue().defer([] {});
      rank.sum(values[0]);
      rank.send(values[0]);
      const OperationPointer second = rank.send(values[1]);
      finish(rank.send(values[2], /*tag=*/1));
      trigger();
      finish(second);
    } else {
      std::array<int, 3> received{};
      finish(rank.receive(received[2], /*tag=*/1));
      finish(rank.sum(values[0]));
      finish(rank.receive(received[0]));
      finish(rank.receive(received[1]));
      EXPECT_THAT(received, ElementsAre(2, 7, 9));
    }
  });
}

TEST(StartQueue, ACallbacksMessageThatWasOvertakenIsRefused) {
  Signal refused;
  onTwoRanks([&](Rank& rank) {
    const int value = 1;
    if (rank.number == 0) {
      const auto trigger = rank.group->queue().defer([&] {
        EXPECT_THAT(test::errorOf<gloo::IoException>([&] { rank.send(value); }),
                    HasSubstr("a tag of their own"));
        refused.raise();
      });
      finish(rank.send(value));
      trigger();
    }
    refused.await();
  });
}

TEST(StartQueue, ACallBehindAStuckCallbackTimesOut) {
  onTwoRanks([](Rank& rank) {
    int value = 1;
    std::function<void()> trigger;
    if (rank.number == 0) {
      rank.timeout = 50ms;
      trigger = rank.group->queue().defer([] {});
    }
    EXPECT_THAT(test::errorOf<gloo::IoException>([&] { finish(rank.sum(value)); }),
                HasSubstr("its sum timed out after 50 ms behind a future's callback"));
  });
}

TEST(StartQueue, AbortingAndClosingFailQueuedCallsButStillRunCallbacks) {
  std::array<Signal, 2> ran;
  onTwoRanks([&](Rank& rank) {
    int value = 1;
    const auto trigger = rank.group->queue().defer([&] { ran[rank.number].raise(); });
    const OperationPointer queued = rank.sum(value);
    if (rank.number == 0) {
      rank.group->close(1ms);
    } else {
      ran[0].await();
      rank.group->abort("enough");
    }
    EXPECT_THAT(failureOf(queued), HasSubstr(rank.number == 0 ? "closed" : "enough"));
    trigger();
    ran[rank.number].await();
  });
}

}  // namespace
}  // namespace regloo::python
