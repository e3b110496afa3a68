#include <random>

#include "tests/engine/victims.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::IoException;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

using Shrink = WiringTest;

TEST_P(Shrink, SurvivorsGoOnInTheirOldOrderWhoeverDied) {
  for (const int victim : sweep(GetParam(), {0, 2, 4}, {0})) {
    runWithVictims(5, {victim}, GetParam(), [&](const Context& world) {
      if (world->rank == victim) {
        std::raise(SIGKILL);
      }
      EXPECT_THAT(errorOf<IoException>([&] { world->barrier(); }), blamesTheDeathOf(victim));
      const Context rest = world->shrink();
      std::vector<int> expected{0, 1, 2, 3, 4};
      std::erase(expected, victim);
      EXPECT_EQ(rest->parentRanks(), expected);
      EXPECT_EQ(expected.at(rest->rank), world->rank);
      expectSumWorks(rest);
      EXPECT_THROW(world->shrink(), gloo::InvalidOperationException);
    });
  }
}

TEST_P(Shrink, DrawsInRanksThatKnewOfNoFailureAndLeavesOutThoseThatLeft) {
  runProcesses(4, GetParam(), [](const Context& parent) {
    Context world = parent->split(0, 0);
    char byte = 0;
    if (world->rank == 1) {
      world.reset();
    } else {
      if (world->rank != 3) {
        EXPECT_THAT(errorOf<IoException>([&] { world->recv(&byte, 1, 3); }),
                    ContainsRegex("rank 3 .* has called shrink"));
      }
      world = world->shrink();
      EXPECT_THAT(world->parentRanks(), ElementsAre(0, 2, 3));
      expectSumWorks(world);
    }
    parent->barrier();
  });
}

// Rank 0 is dead, and the next two leaders die at some moment of the agreement or soon after.
TEST_P(Shrink, SurvivorsAgreeWhenMoreRanksDieMeanwhile) {
  for (int trial = 0; trial < repeats(GetParam(), 12); trial++) {
    const SharedCounter shrinking;
    const std::array<SharedCounter, 7> membership;
    runWithVictims(7, {0, 1, 2}, GetParam(), [&](const Context& world) {
      if (world->rank == 0) {
        std::raise(SIGKILL);
      }
      shrinking.add();
      shrinking.await(6);
      if (world->rank < 3) {
        std::thread([seed = trial * 7 + world->rank] {
          std::this_thread::sleep_for(std::chrono::microseconds(std::mt19937(seed)() % 40000));
          std::raise(SIGKILL);
        }).detach();
      }
      Context rest = world->shrink();
      for (const int member : rest->parentRanks()) {
        membership[world->rank].add(1 << member);
      }
      while (world->rank < 3 || rest->size > 4) {
        EXPECT_THROW(
            for (;;) { rest->barrier(); }, IoException);
        rest = rest->shrink();
      }
      expectSumWorks(rest);
    });
    for (int rank = 3; rank < 7; rank++) {
      EXPECT_EQ(membership[rank].value(), membership[3].value()) << "trial " << trial;
      EXPECT_EQ(membership[rank].value() & 0x79, 0x78);
    }
  }
}

TEST_P(Shrink, AStoppedRankIsLeftOutAndToldSoWhenItWakes) {
  const SharedCounter sleeper;
  const SharedCounter done;
  runProcesses(3, GetParam(), [&](const Context& world) {
    world->setTimeout(4s);
    done.add();
    done.await(3);
    if (world->rank == 0) {
      sleeper.add(::getpid());
      std::raise(SIGSTOP);
      EXPECT_THAT(errorOf<IoException>([&] { world->shrink(); }), HasSubstr("gone on without it"));
      done.add();
      return;
    }
    sleeper.await(1);
    awaitStop(static_cast<pid_t>(sleeper.value()));
    const Context rest = world->shrink();
    EXPECT_THAT(rest->parentRanks(), ElementsAre(1, 2));
    expectSumWorks(rest);
    ::kill(static_cast<pid_t>(sleeper.value()), SIGCONT);
    done.await(4);
    expectSumWorks(rest);
  });
}

TEST_P(Shrink, AMinorityDoesNotGoOnAlone) {
  std::array<SharedCounter, 2> sleepers;
  runWithVictims(3, {1, 2}, GetParam(), [&](const Context& world) {
    if (world->rank > 0) {
      sleepers.at(world->rank - 1).add(::getpid());
      std::raise(SIGSTOP);
    }
    for (const SharedCounter& sleeper : sleepers) {
      sleeper.await(1);
      awaitStop(static_cast<pid_t>(sleeper.value()));
    }
    world->setTimeout(2s);
    EXPECT_THAT(errorOf<IoException>([&] { world->shrink(); }),
                ContainsRegex("only 1 of 3 .* rank 1 .*, rank 2 .* stopped answering"));
  });
}

// Their silences, one after another, would add up to more than the timeout.
TEST_P(Shrink, ARunOfSilentLeadersIsWaitedOutOnce) {
  std::array<SharedCounter, 4> sleepers;
  runWithVictims(9, {0, 1, 2, 3}, GetParam(), [&](const Context& world) {
    if (world->rank < 4) {
      sleepers.at(world->rank).add(::getpid());
      std::raise(SIGSTOP);
    }
    for (const SharedCounter& sleeper : sleepers) {
      sleeper.await(1);
      awaitStop(static_cast<pid_t>(sleeper.value()));
    }
    world->setTimeout(4s);
    const Context rest = world->shrink();
    EXPECT_THAT(rest->parentRanks(), ElementsAre(4, 5, 6, 7, 8));
    expectSumWorks(rest);
  });
}

TEST_P(Shrink, ABusyRankIsWaitedForAndNamed) {
  const SharedCounter gaveUp;
  runProcesses(3, GetParam(), [&](const Context& world) {
    if (world->rank != 2) {
      world->setTimeout(world->rank == 0 ? 3s : 2s);
      EXPECT_THAT(errorOf<IoException>([&] { world->shrink(); }),
                  ContainsRegex("Timed out.* not in shrink: .*rank 2"));
      gaveUp.add();
    }
    gaveUp.await(2);
  });
}

TEST(ShrinkAgain, WorksAfterATimeout) {
  for (const int late : {0, 2}) {
    const SharedCounter gaveUp;
    runProcesses(3, Wiring::Tcp, [&](const Context& world) {
      if (world->rank != late) {
        world->setTimeout(2s);
        EXPECT_THAT(errorOf<IoException>([&] { world->shrink(); }), HasSubstr("Timed out"));
        gaveUp.add();
      }
      gaveUp.await(2);
      world->setTimeout(kPatience);
      const Context rest = world->shrink();
      EXPECT_THAT(rest->parentRanks(), ElementsAre(0, 1, 2));
      expectSumWorks(rest);
    });
  }
}

TEST(ShrinkOfAWhole, WakesRanksThatWaitInAPartAndLeavesOtherPartsAlone) {
  runProcesses(3, Wiring::Shm, [&](const Context& parent) {
    const Context first = parent->split(0, 0);
    const Context row = first->split(0, 0);
    const Context idle = first->split(0, 0);
    const Context inner = row->split(0, 0);
    parent->barrier();
    const Context world = first->shrink();  // The parts now belong to this one.
    parent->barrier();
    if (world->rank != 1) {
      EXPECT_THAT(errorOf<IoException>([&] { inner->barrier(); }),
                  ContainsRegex("rank 1 .* has called shrink"));
    }
    EXPECT_THAT(world->shrink()->parentRanks(), ElementsAre(0, 1, 2));
    expectSumWorks(idle);
  });
}

REGLOO_ON_WIRINGS(Shrink, Wiring::Shm, Wiring::Tcp, REGLOO_FABRICS);

}  // namespace
}  // namespace regloo::test
