#include "tests/engine/victims.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::AlgorithmKind;
using gloo::IoException;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

/// A ring allreduce, in which every rank reduces, and calls `interruption` when it does.
void sumWith(const Context& context, const std::function<void()>& interruption) {
  std::vector<uint32_t> data(300000);
  const gloo::ReduceFunction add = [&](void* out, const void* a, const void* b, size_t count) {
    interruption();
    gloo::sum<uint32_t>(out, a, b, count);
  };
  gloo::Call call = sumOf(data, AlgorithmKind::Ring);
  call.op = gloo::Op::Custom;
  call.function = &add;
  context->run(call);
}

class Failure : public WiringTest {
 protected:
  static void runWithVictim(int size, int victim, const RankBody& body) {
    runWithVictims(size, {victim}, GetParam(), body);
  }
};

TEST_P(Failure, EverySurvivorNamesARankKilledInMidTransfer) {
  for (const int size : sweep(GetParam(), {2, 5}, {3})) {
    for (int victim = 0; victim < size; victim++) {
      runWithVictim(size, victim, [&](const Context& context) {
        const auto dieIfVictim = [&] {
          if (context->rank == victim) {
            std::raise(SIGKILL);
          }
        };
        EXPECT_THAT(errorOf<IoException>([&] { sumWith(context, dieIfVictim); }),
                    blamesTheDeathOf(victim));
        EXPECT_THAT(errorOf<IoException>([&] { context->barrier(); }),
                    AllOf(HasSubstr("can no longer be used"), blamesTheDeathOf(victim)));
      });
    }
  }
}

// With eight ranks, connecting leaves some pairs without a link.
TEST_P(Failure, EverySurvivorNamesARankKilledBeforeFirstUse) {
  for (const int victim : sweep(GetParam(), {0, 1, 2, 3, 4, 5, 6, 7}, {0, 3})) {
    runWithVictim(8, victim, [&](const Context& context) {
      if (context->rank == victim) {
        std::raise(SIGKILL);
      }
      const auto algorithm = victim % 2 == 0 ? AlgorithmKind::OneShot : AlgorithmKind::Tree;
      EXPECT_THAT(errorOf<IoException>([&] { expectSumWorks(context, 100, algorithm); }),
                  blamesTheDeathOf(victim));
    });
  }
}

// Only the witness has seen rank 2 die when rank 0 first turns to rank 1.
TEST_P(Failure, ARankThatHasDestroyedItsContextIsNotBlamedForAnother) {
  for (const int witness : {0, 1}) {
    const SharedCounter stage;
    runWithVictim(3, 2, [&](const Context& parent) {
      Context context = parent->split(0, parent->rank);
      const auto expectBlameFrom = [&](int source) {
        char byte = 0;
        EXPECT_THAT(errorOf<IoException>([&] { context->recv(&byte, 1, source); }),
                    blamesTheDeathOf(2));
      };
      stage.add();
      stage.await(3);
      if (parent->rank == 2) {
        std::raise(SIGKILL);
      }
      if (parent->rank == witness) {
        expectBlameFrom(2);
      }
      if (parent->rank == 1) {
        context.reset();
      } else {
        stage.await(4);
        expectBlameFrom(1);
      }
      stage.add();
      stage.await(5);
    });
  }
}

TEST_P(Failure, AStoppedRankTimesTheOthersOut) {
  runWithVictim(3, 1, [](const Context& context) {
    if (context->rank == 1) {
      std::raise(SIGSTOP);
    }
    context->setTimeout(200ms);
    EXPECT_THAT(errorOf<IoException>([&] { expectSumWorks(context, 1, AlgorithmKind::OneShot); }),
                AllOf(HasSubstr("Timed out waiting 200ms"), HasSubstr("rank 1 (")));
  });
}

TEST_P(Failure, ALateRankLearnsThatItWasLate) {
  const SharedCounter timedOut;
  runProcesses(2, GetParam(), [&](const Context& context) {
    if (context->rank == 0) {
      context->setTimeout(50ms);
    } else {
      timedOut.await(1);
    }
    // Too large to be sent unasked, which would let the late rank finish.
    EXPECT_THAT(
        errorOf<IoException>([&] { expectSumWorks(context, 1000000); }),
        AllOf(HasSubstr("Timed out waiting 50ms"), ContainsRegex("rank 1 .* has not entered")));
    timedOut.add();
  });
}

TEST_P(Failure, NothingTouchesABufferAfterItsCallHasThrown) {
  const SharedCounter stage;
  runProcesses(2, GetParam(), [&](const Context& context) {
    const Context doomed = context->split(0, context->rank);
    std::vector<uint32_t> data(2000000, 1);
    if (context->rank == 0) {
      const gloo::Work work = doomed->allreduceAsync(data.data(), data.size());
      stage.await(1);
      doomed->closeConnections();
      EXPECT_THROW(work.wait(), IoException);
      std::ranges::fill(data, 77);
      stage.add();
    } else {
      // The transfer halts half way, and resumes once the other rank has given up.
      const gloo::ReduceFunction halt = [&](void*, const void*, const void*, size_t) {
        stage.add(stage.value() == 0 ? 1 : 0);
        stage.await(2);
      };
      EXPECT_THROW(doomed->allreduce(data.data(), data.size(), halt), IoException);
      EXPECT_EQ(std::ranges::count(data, 77), 0);
    }
    expectSumWorks(context);  // Its frames come after all those of the failed call.
    EXPECT_TRUE(context->rank == 1 || std::ranges::count(data, 77) == std::ssize(data));
  });
}

TEST_P(Failure, AClosedContextSparesAnotherOnItsDevice) {
  runProcesses(3, GetParam(), [](const Context& context) {
    const Context other = context->split(0, context->rank);
    if (context->rank == 2) {
      context->closeConnections();
    }
    EXPECT_THAT(errorOf<IoException>([&] { expectSumWorks(context); }), HasSubstr("closed its"));
    expectSumWorks(other);
  });
}

// On the choppy wiring no data frame fits into the link at once, so one is always half written.
TEST_P(Failure, ACallCancelledOnAFullLinkSparesAnotherContext) {
  runProcesses(2, GetParam(), [](const Context& context) {
    const Context doomed = context->split(0, context->rank);
    pid_t receiver = ::getpid();
    context->broadcast(&receiver, 1, 1);
    if (context->rank == 0) {
      std::vector<char> data(size_t{8} << 20);
      doomed->setTimeout(100ms);
      ::kill(receiver, SIGSTOP);
      EXPECT_THAT(errorOf<IoException>([&] { doomed->send(data.data(), data.size(), 1); }),
                  HasSubstr("Timed out"));
      data = std::vector<char>();
      ::kill(receiver, SIGCONT);
    }
    expectSumWorks(context);
  });
}

TEST_P(Failure, ARankMayExitTheMomentItHasFinished) {
  for (const size_t count : {1, 200003}) {
    runProcesses(4, GetParam(), [&](const Context& context) {
      const Context rest = context->split(context->rank == 0 ? -1 : 0, context->rank);
      std::vector<uint32_t> data = termsOf(context->rank, count);
      context->broadcast(data.data(), count, 0);
      EXPECT_TRUE(data == termsOf(0, count));
      if (rest) {
        expectSumWorks(rest, count);
      }
      std::fflush(nullptr);
      ::_exit(HasFailure() ? 1 : 0);
    });
  }
}

TEST_P(Failure, RanksThatDisagreeAllGetAnError) {
  using Change = void (*)(gloo::Call&);
  const std::array<Change, 6> changes{
      [](gloo::Call& call) { call.count++; },
      [](gloo::Call& call) { call.count = 0; },
      [](gloo::Call& call) { call.count = 300000; },
      [](gloo::Call& call) { call.setElementType<float>(); },
      [](gloo::Call& call) { call.op = gloo::Op::Max; },
      [](gloo::Call& call) { call.collective = gloo::CollectiveKind::Barrier; },
  };
  runProcesses(3, GetParam(), [&](const Context& parent) {
    std::vector<uint32_t> data(300000);
    for (size_t trial = 0; trial < changes.size() * 3; trial++) {
      const Context context = parent->split(0, parent->rank);
      gloo::Call call = sumOf(data);
      call.count = 100;
      if (trial % 3 == static_cast<size_t>(context->rank)) {
        changes[trial / 3](call);
      }
      EXPECT_THAT(errorOf<IoException>([&] { context->run(call); }), HasSubstr("Ranks disagree"))
          << "trial " << trial;
    }
  });
}

TEST_P(Failure, AReduceFunctionsExceptionReachesItsCallerAndItsTextTheRest) {
  runProcesses(3, GetParam(), [](const Context& context) {
    if (context->rank == 1) {
      EXPECT_THROW(sumWith(context, [] { throw std::domain_error("no sum"); }), std::domain_error);
    } else {
      EXPECT_THAT(errorOf<IoException>([&] { sumWith(context, [] {}); }),
                  ContainsRegex("on rank 1 .* exception: no sum"));
    }
  });
}

TEST_P(Failure, ALingeringChildDoesNotHideItsParentsDeath) {
  const SharedCounter noticed;
  runWithVictim(2, 1, [&](const Context& context) {
    if (context->rank == 1) {
      if (::fork() == 0) {
        noticed.await(1);
        ::_exit(0);
      }
      std::raise(SIGKILL);
    }
    context->setTimeout(kPatience / 2);
    EXPECT_THAT(errorOf<IoException>([&] { context->barrier(); }), blamesTheDeathOf(1));
    noticed.add();
  });
}

TEST_P(Failure, AChildGetsAFreshEngineFromItsParentsDevice) {
  const TempDirectory directory;
  runProcesses(2, GetParam(), [&](const Context& context) {
    Processes child(1, [&](int) {
      EXPECT_THAT(errorOf<gloo::InvalidOperationException>([&] { context->barrier(); }),
                  HasSubstr("After a fork"));
      expectSumWorks(connectOn(context->getDevice(), directory, context->rank, 2));
    });
    expectSumWorks(context);
    EXPECT_EQ(child.wait(0), 0);
    expectSumWorks(context);
  });
}

// As a data loader's workers are started. The parent writes to its pages while the child has them.
TEST_P(Failure, AForkInMidTransferHarmsNothingWhetherTheChildExitsOrExecs) {
  constexpr size_t kCount = 300000;
  runProcesses(2, GetParam(), [](const Context& context) {
    for (const bool execs : {false, true}) {
      const SharedCounter finished;
      std::vector<uint32_t> data = termsOf(context->rank, kCount);
      std::vector<uint32_t> message(kCount);
      const int other = 1 - context->rank;
      const gloo::Work receive = context->recvAsync(message.data(), kCount, other);
      const gloo::Work sum = context->start(sumOf(data));
      Processes child(1, [&](int) {
        if (execs) {
          ::execlp("true", "true", nullptr);
        }
        finished.await(1);
      });
      context->send(termsOf(context->rank, kCount).data(), kCount, other);
      receive.wait();
      sum.wait();
      finished.add();
      EXPECT_EQ(child.wait(0), 0);
      EXPECT_TRUE(data == totalsOf(2, kCount));
      EXPECT_TRUE(message == termsOf(other, kCount));
      expectSumWorks(context);
    }
  });
}

// Not libfabric's shm, whose peers share a spin lock that a rank might hold when it is stopped, nor
// its verbs, which takes seconds to start a rank on an emulated processor.
REGLOO_ON_WIRINGS(Failure, Wiring::Shm, Wiring::Tcp, Wiring::Choppy, REGLOO_FABRICS);

}  // namespace
}  // namespace regloo::test
