// One rule for timeouts in every API, and the other ways in which a wait must end.

#include <thread>

#include "gloo/allreduce_ring.h"
#include "gloo/connect.h"
#include "tests/engine/victims.h"
#include "tests/support/exercise.h"
#include "tests/support/hosts.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::IoException;
using std::chrono::milliseconds;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Spelling = Exercise::Spelling;

constexpr uint32_t kSeed = 3;

void forEveryCollective(const std::function<void(gloo::CollectiveKind, Spelling)>& action) {
  for (int index = 0; index < kCollectiveKinds; index++) {
    const auto kind = static_cast<gloo::CollectiveKind>(index);
    for (const Spelling spelling : {Spelling::Blocking, Spelling::Async, Spelling::Gloo}) {
      SCOPED_TRACE(gloo::MakeString(toString(kind), " in spelling ", static_cast<int>(spelling)));
      action(kind, spelling);
    }
  }
}

void delay(int rank, int late) {
  std::this_thread::sleep_for(rank == late ? 20ms : 0ms);
}

TEST(Timeouts, ACallsLongOneOverridesTheContextsShortOne) {
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    context->setTimeout(1ms);
    forEveryCollective([&](gloo::CollectiveKind kind, Spelling spelling) {
      for (const int late : {0, 1}) {
        Exercise exercise(context, kind, kSeed);
        delay(context->rank, late);
        exercise.start(spelling, kPatience).wait();
        EXPECT_TRUE(exercise.correct());
      }
    });
  });
}

// A rank that only sends need not wait, so each takes a turn at calling alone.
TEST(Timeouts, ACallsShortOneOverridesTheContextsLongOne) {
  runProcesses(2, Wiring::Shm, [](const Context& parent) {
    forEveryCollective([&](gloo::CollectiveKind kind, Spelling spelling) {
      int timeouts = 0;
      for (const int absent : {0, 1}) {
        const Context context = parent->split(0, 0);
        parent->barrier();
        try {
          if (parent->rank != absent) {
            Exercise(context, kind, kSeed).start(spelling, 5ms).wait();
          }
        } catch (const IoException& error) {
          EXPECT_THAT(error.what(), ContainsRegex(gloo::MakeString("Timed out waiting 5ms.* rank ",
                                                                   absent, " ")));
          timeouts++;
        }
        parent->barrier();
      }
      parent->allreduce(&timeouts, 1);
      EXPECT_GT(timeouts, 0);
    });
  });
}

TEST(Timeouts, DoNotEndSendsWhoseReceiverWorksThroughLaterOnes) {
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    constexpr size_t kMessages = 150;
    std::vector<char> data(1 << 20);  // Too much to be sent unasked.
    context->barrier();
    if (context->rank == 0) {
      context->setTimeout(1s);
      std::vector<gloo::Work> sends(kMessages);
      for (size_t tag = 0; tag < kMessages; tag++) {
        sends[tag] = context->sendAsync(data.data(), data.size(), 1, tag);
      }
      EXPECT_NO_THROW(std::ranges::for_each(sends, &gloo::Work::wait));
      return;
    }
    for (size_t tag = kMessages; tag-- > 0; delay(1, 1)) {
      context->recv(data.data(), data.size(), 0, tag);
    }
  });
}

TEST(Timeouts, AreNotPutOffByBriskMessages) {
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    std::array<int, 2> values{};
    const int other = 1 - context->rank;
    if (context->rank == 0) {
      context->recvAsync(&values[1], 1, other, 1).setTimeout(300ms);
    }
    const auto chat = [&] {
      for (const auto end = std::chrono::steady_clock::now() + kPatience;
           std::chrono::steady_clock::now() < end;) {
        delay(context->rank, 1);
        context->send(values.data(), 1, other);
        context->recv(values.data(), 1, other);
      }
    };
    EXPECT_THAT(errorOf<IoException>(chat), testing::HasSubstr("Timed out waiting 300ms"));
  });
}

// Each value overflows some plausible representation: int or unsigned milliseconds, nanoseconds by
// themselves, or nanoseconds added to the present.
TEST(Timeouts, VeryLongOnesWaitInEveryApi) {
  for (const milliseconds timeout :
       {gloo::kNoTimeout, milliseconds(int64_t{1} << 31), milliseconds((int64_t{1} << 32) + 1),
        milliseconds(INT64_MAX / 1000000 - 1), milliseconds(INT64_MAX / 1000000 + 1),
        milliseconds::max()}) {
    SCOPED_TRACE(timeout.count());
    const TempDirectory directory;
    Processes ranks(2, [&](int rank) {
      ::alarm(kPatience.count());
      ::setenv("REGLOO_IFNAME", "lo", 1);
      const auto afterDelay = [&](const auto& action) {
        delay(rank, 1);
        return action();
      };
      const Context world = afterDelay([&] {
        return gloo::connect({rank, 2, "file://" + directory.path().string(), "auto", timeout});
      });
      const Context context = afterDelay([&] { return world->split(0, 0); });
      for (const Spelling spelling : {Spelling::Blocking, Spelling::Async, Spelling::Gloo}) {
        Exercise exercise(context, gloo::CollectiveKind::Allgather, kSeed);
        afterDelay([&] { exercise.start(spelling, timeout).wait(); });
        EXPECT_TRUE(exercise.correct());
      }
      int value = 1;
      afterDelay([&] { gloo::AllreduceRing<int>(context, {&value}, 1).run(); });
      EXPECT_EQ(value, 2);
      afterDelay(
          [&] { rank == 1 ? context->send(&value, 1, 0) : void(context->recv(&value, 1, 1)); });

      const auto unbound = context->createUnboundBuffer(&value, sizeof value);
      const auto exchange = [&](auto... limit) {
        delay(rank, 1);
        rank == 1 ? unbound->send(0, 1) : unbound->recv(1, 1);
        EXPECT_TRUE(rank == 1 ? unbound->waitSend(limit...) : unbound->waitRecv(limit...));
      };
      exchange();
      if (timeout != gloo::kNoTimeout) {  // As in Gloo, a wait of its own for 0 ms ends at once.
        exchange(timeout);
      }
      exchange(std::chrono::system_clock::time_point::max());

      const auto& pair = context->getPair(1 - rank);
      const auto bound = rank == 1 ? pair->createSendBuffer(7, &value, sizeof value)
                                   : pair->createRecvBuffer(7, &value, sizeof value);
      afterDelay([&] { rank == 1 ? bound->send() : bound->waitRecv(); });
      world->barrier();
      EXPECT_EQ(afterDelay([&] { return context->shrink(); })->size, 2);
      world->barrier();
    });
    EXPECT_EQ(ranks.wait(0), 0);
    EXPECT_EQ(ranks.wait(1), 0);
  }
}

using Waits = WiringTest;

TEST_P(Waits, EndWhenARankExitsBeforeASubGroupsFirstCall) {
  for (const int victim : sweep(GetParam(), {0, 1, 2, 3, 4, 5, 6, 7}, {4})) {
    const SharedCounter stage;
    runProcesses(8, GetParam(), [&](const Context& world) {
      // Ranks three apart have had no reason to connect.
      const Context part = world->split(world->rank % 3, 0);
      stage.add();
      stage.await(8);
      if (world->rank == victim) {
        ::_exit(0);
      }
      if (world->rank % 3 == victim % 3) {
        EXPECT_THAT(errorOf<IoException>([&] { expectSumWorks(part); }),
                    AllOf(blamesTheDeathOf(victim / 3), Not(HasSubstr("Timed out"))));
      } else {
        expectSumWorks(part);
      }
      stage.add();
      stage.await(15);
    });
  }
}

TEST_P(Waits, EndWhenAnotherThreadClosesOrDestroysTheContext) {
  runProcesses(2, GetParam(), [](const Context& world) {
    for (const bool destroys : {false, true}) {
      Context context = world->split(0, 0);
      context->setTimeout(gloo::kNoTimeout);
      std::vector<int> data(1000000);  // Too large to be sent unasked.
      if (world->rank == 0) {
        const gloo::Work work = context->allreduceAsync(data.data(), data.size());
        const std::jthread ender([&] {
          delay(0, 0);
          destroys ? context.reset() : context->closeConnections();
        });
        EXPECT_THAT(errorOf<IoException>([&] { work.wait(); }), HasSubstr("destroyed its context"));
      }
      expectSumWorks(world->split(0, 0));
      if (world->rank == 1) {
        EXPECT_THAT(errorOf<IoException>([&] { context->allreduce(data.data(), data.size()); }),
                    ContainsRegex("rank 0 .* closed its context"));
      }
    }
  });
}

// A small send returns at once, and its rank learns at the next call.
TEST_P(Waits, EndOnBothSidesWhenAMessageIsLongerThanItsReceive) {
  for (const size_t room : {1000, 4000000}) {
    const SharedCounter failed;
    runProcesses(2, GetParam(), [&](const Context& context) {
      std::vector<char> data(room + 24, static_cast<char>(context->rank));
      const auto calls = [&] {
        if (context->rank == 1) {
          context->send(data.data(), room - 24, 0);
          context->send(data.data(), room + 24, 0);
          context->barrier();
        } else {
          EXPECT_EQ(context->recv(data.data(), room, 1).bytes, room - 24);
          context->recv(data.data(), room, 1);
        }
      };
      EXPECT_THAT(errorOf<IoException>(calls),
                  ContainsRegex(gloo::MakeString("rank 1 .* sent ", room + 24,
                                                 " bytes.*rank 0 .* room for ", room, " bytes")));
      EXPECT_EQ(std::ranges::count(data, 0), context->rank == 0 ? 48 : 0);
      failed.add();
      failed.await(2);
    });
  }
}

TEST_P(Waits, DoNotTakeARankInABlockedCallbackForSilent) {
  const SharedCounter stage;
  runProcesses(2, GetParam(), [&](const Context& context) {
    if (context->rank == 1) {
      context->barrierAsync().then([&](const std::exception_ptr&) {
        stage.add();
        stage.await(3);
      });
      stage.add();
      stage.await(3);
      return;
    }
    stage.await(1);
    context->barrier();
    stage.await(2);
    context->setTimeout(2s);
    EXPECT_THAT(errorOf<IoException>([&] { context->barrier(); }),
                AllOf(ContainsRegex("rank 1 .* is running but"), Not(HasSubstr("stopped"))));
    stage.add();
  });
}

REGLOO_ON_WIRINGS(Waits, Wiring::Shm, Wiring::Tcp, REGLOO_FABRICS);

TEST(Partition, EachSideBlamesTheOtherAndOnlyTheLargerShrinks) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(3);
  const TempDirectory directory;
  const SharedCounter stage;
  Processes ranks(5, [&](int rank) {
    hosts.enter(rank / 2);
    ::setenv("REGLOO_IFNAME", Hosts::kInterface, 1);
    const Context world = gloo::connect({rank, 5, "file://" + directory.path().string(), "auto"});
    stage.add();
    stage.await(6);
    world->setTimeout(2s);
    const auto blamesTheOtherSide =
        ContainsRegex(rank < 2 ? "\\. rank 2 .*, rank 3 .*, rank 4 .* stopped answering"
                               : "\\. rank 0 .*, rank 1 \\(host0\\)( \\[.*\\])? stopped answering");
    EXPECT_THAT(errorOf<IoException>([&] { world->barrier(); }), blamesTheOtherSide);
    world->setTimeout(4s);
    if (rank < 2) {
      EXPECT_THAT(errorOf<IoException>([&] { world->shrink(); }),
                  AllOf(HasSubstr("shrink failed"), HasSubstr("rank 4 (host2) stopped answering")));
    } else {
      const Context rest = world->shrink();
      EXPECT_THAT(rest->parentRanks(), ElementsAre(2, 3, 4));
      expectSumWorks(rest);
    }
    stage.add();
    stage.await(11);
  });
  stage.await(5);
  hosts.isolate(0);
  stage.add();
  for (int rank = 0; rank < 5; rank++) {
    EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
  }
}

}  // namespace
}  // namespace regloo::test
