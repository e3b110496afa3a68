// grow and join.

#include "gloo/connect.h"
#include "gloo/rendezvous/hash_store.h"
#include "tests/engine/victims.h"
#include "tests/support/hosts.h"
#include "tests/support/reserved_port.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::IoException;
using testing::ElementsAre;
using testing::HasSubstr;

class Newcomers : public testing::TestWithParam<const char*> {
 protected:
  gloo::ConnectOptions options(int rank = -1, int size = -1) const {
    return {rank, size, store_, GetParam(), kPatience, "job"};
  }

  /// The first `founders` processes connect, and the rest get null.
  void run(int founders, int processes, const std::function<void(int, Context)>& body,
           const std::set<int>& victims = {}) {
    Processes all(processes, [&](int process) {
      ::setenv("REGLOO_IFNAME", "lo", 1);
      body(process, process < founders ? gloo::connect(options(process, founders)) : nullptr);
    });
    for (int process = 0; process < processes; process++) {
      EXPECT_EQ(all.wait(process), victims.contains(process) ? 128 + SIGKILL : 0) << process;
    }
  }

  const TempDirectory directory_;
  std::string store_ = "file://" + directory_.path().string();
};

TEST_P(Newcomers, FollowTheOldRanksWhoKeepTheirOrder) {
  run(3, 5, [&](int process, const Context& world) {
    const Context grown = world ? world->grow(2) : gloo::join(options());
    EXPECT_THAT(grown->parentRanks(), ElementsAre(0, 1, 2, -1, -1));
    EXPECT_TRUE(world ? grown->rank == process : grown->rank >= 3);
    expectSumWorks(grown);
    EXPECT_EQ(grown->grow(), grown);
    EXPECT_THAT(grown->parentRanks(), ElementsAre(0, 1, 2, 3, 4));
    if (world) {
      expectSumWorks(world);
      EXPECT_THROW(world->grow(), gloo::InvalidOperationException);
    }
  });
}

TEST(Join, WithoutAStoreSaysSo) {
  EXPECT_THAT(errorOf<gloo::EnforceNotMet>([] { gloo::join(); }),
              HasSubstr("join() needs the store"));
}

TEST_P(Newcomers, ThatWereRestartedJoinByTheirFirstConnectAndMeetByLaterOnes) {
  run(1, 2, [&](int process, const Context& world) {
    if (!world) {
      ::setenv("REGLOO_JOIN", "1", 1);
    }
    const Context grown = world ? world->grow(1) : gloo::connect(options(process, 2));
    EXPECT_THAT(grown->parentRanks(), ElementsAre(0, -1));
    gloo::ConnectOptions next = options(process, 2);
    next.runId = "next";
    expectSumWorks(gloo::connect(next));
  });
}

TEST_P(Newcomers, AreTakenAsTheyComeEvenByAJobOfOneAtAStoreThatItHosts) {
  const ReservedPort port;
  store_ = gloo::MakeString("tcp://127.0.0.1:", port.number());
  run(1, 4, [&](int /*process*/, Context world) {
    world = world ? world : gloo::join(options());
    while (world->size < 4) {
      world = world->grow();
    }
    expectSumWorks(world);
  });
}

TEST_P(Newcomers, BeyondTheNumberAskedForWaitForTheNextCall) {
  run(1, 3, [&](int /*process*/, Context world) {
    world = world ? world->grow(1) : gloo::join(options());
    world = world->size == 2 ? world->grow(1) : world;
    EXPECT_THAT(world->parentRanks(), ElementsAre(0, 1, -1));
    expectSumWorks(world);
  });
}

TEST_P(Newcomers, FindTheJobAfterItsFirstRankHasDied) {
  const SharedCounter shrunk;
  const auto body = [&](int process, Context world) {
    if (world) {
      world->barrier();
      try {
        world->grow();  // Rank 0 leaves its record in the store.
        if (process == 0) {
          std::raise(SIGKILL);
        }
        world->barrier();
      } catch (const IoException&) {
        world = world->shrink();
      }
      shrunk.add();
    }
    shrunk.await(2);
    world = world ? world->grow(1) : gloo::join(options());
    EXPECT_THAT(world->parentRanks(), ElementsAre(0, 1, -1));
    expectSumWorks(world);
  };
  run(3, 4, body, {0});
}

TEST_P(Newcomers, StayOutUnlessTheJobCallsGrow) {
  const SharedCounter gaveUp;
  run(2, 3, [&](int /*process*/, const Context& world) {
    if (!world) {
      gloo::ConnectOptions hasty = options();
      hasty.timeout = 200ms;
      EXPECT_THAT(errorOf<IoException>([&] { gloo::join(hasty); }),
                  HasSubstr("No job has called grow"));
      return gaveUp.add();
    }
    gaveUp.await(1);
    EXPECT_EQ(world->grow(), world);
  });
}

TEST_P(Newcomers, NeedTheSecret) {
  const SharedCounter refused;
  ::setenv("REGLOO_SECRET", "right", 1);
  run(1, 2, [&](int /*process*/, const Context& world) {
    if (!world) {
      ::setenv("REGLOO_SECRET", "wrong", 1);
      EXPECT_THAT(errorOf<IoException>([&] { gloo::join(options()); }), HasSubstr("secret"));
      return refused.add();
    }
    eventually("it has been refused",
               [&] { return world->grow() != world || refused.value() > 0; });
    EXPECT_EQ(world->grow(), world);
  });
  ::unsetenv("REGLOO_SECRET");
}

TEST_P(Newcomers, ThatDoNotComeOrAreMiscountedLeaveTheContextUsable) {
  run(2, 2, [&](int process, const Context& world) {
    EXPECT_THAT(errorOf<IoException>([&] { world->grow(process + 1); }),
                HasSubstr("disagree on the number"));
    EXPECT_THROW(world->grow(-2), gloo::EnforceNotMet);
    EXPECT_THROW(world->split(0, 0)->grow(), gloo::InvalidOperationException);
    world->setTimeout(process == 0 ? 1s : kPatience);
    EXPECT_THAT(errorOf<IoException>([&] { world->grow(1); }), HasSubstr("0 of 1 have come"));
    world->setTimeout(kPatience);
    expectSumWorks(world);
  });
}

INSTANTIATE_TEST_SUITE_P(, Newcomers, testing::Values("shm", "tcp"),
                         [](const auto& test) { return test.param; });

TEST(Newcomer, ComesThroughAStoreOfTheProgramsOwn) {
  const auto store = std::make_shared<gloo::rendezvous::HashStore>();
  onThreads(3, [&](int thread) {
    const gloo::ConnectOptions options{thread, 2, "", "shm", kPatience, "job"};
    const Context world = thread < 2 ? gloo::connectWithStore(store, options)->grow(1)
                                     : gloo::joinWithStore(store, options);
    EXPECT_EQ(world->rank, thread);
    expectSumWorks(world);
  });
}

TEST(Newcomer, ComesFromAnotherHostToAJobThatWasOnOne) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(2);
  const TempDirectory directory;
  Processes all(3, [&](int process) {
    hosts.enter(process / 2);
    ::setenv("REGLOO_IFNAME", Hosts::kInterface, 1);
    const gloo::ConnectOptions options{process, 2,         "file://" + directory.path().string(),
                                       "auto",  kPatience, "job"};
    const Context world = process < 2 ? gloo::connect(options)->grow(1) : gloo::join(options);
    expectSumWorks(world);
    expectLinks(world, [&](int other) { return other / 2 == process / 2; });
    world->barrier();
  });
  for (int process = 0; process < 3; process++) {
    EXPECT_EQ(all.wait(process), 0) << process;
  }
}

}  // namespace
}  // namespace regloo::test
