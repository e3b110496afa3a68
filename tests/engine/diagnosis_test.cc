// Failures that no single link shows. Ranks stay up until all have their error, and where the
// timeout is not the subject it is too long to help, so only the engine's news can end a wait.

#include "engine/wire/fingerprint.h"
#include "tests/engine/victims.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::AlgorithmKind;
using gloo::CollectiveKind;
using gloo::IoException;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Diagnosis : public WiringTest {
 protected:
  template <typename Action>
  void expectFailure(Action action, const testing::Matcher<std::string>& error) {
    EXPECT_THAT(errorOf<IoException>(action), error);
    failures_.add();
  }

  static auto promptly(const testing::Matcher<std::string>& error) {
    return AllOf(error, Not(HasSubstr("Timed out")));
  }

  SharedCounter failures_;
};

TEST_P(Diagnosis, ADeathReachesRanksWhosePartnersAreAllBusy) {
  runWithVictims(16, {7}, GetParam(), [&](const Context& context) {
    if (context->rank == 7) {
      std::raise(SIGKILL);
    }
    const auto sum = [&] { expectSumWorks(context, 1, AlgorithmKind::RecursiveDoubling); };
    if (context->rank != 0 && context->rank != 10) {
      failures_.await(2);
    }
    expectFailure(sum, promptly(blamesTheDeathOf(7)));
    failures_.await(15);
  });
}

TEST_P(Diagnosis, ADeathSparesGroupsWithoutTheRank) {
  const SharedCounter ready;
  runWithVictims(6, {5}, GetParam(), [&](const Context& world) {
    const Context row = world->split(world->rank / 3, 0);
    ready.add();
    ready.await(6);
    if (world->rank == 5) {
      std::raise(SIGKILL);
    }
    expectFailure([&] { world->barrier(); }, promptly(blamesTheDeathOf(5)));
    if (world->rank < 3) {
      expectSumWorks(row);
    } else {
      EXPECT_THAT(errorOf<IoException>([&] { row->barrier(); }), promptly(blamesTheDeathOf(2)));
    }
  });
}

TEST_P(Diagnosis, ARankThatFinishedAndLeftFailsNobodyHoweverLongTheRestTake) {
  runProcesses(5, GetParam(), [&](const Context& context) {
    int value = context->rank == 0 ? 42 : 0;
    int total = 0;
    if (context->rank == 2) {
      std::this_thread::sleep_for(700ms);  // The others make their inquiries meanwhile.
    }
    context->broadcast(&value, 1, 0);
    EXPECT_EQ(value, 42);
    context->reduce(&value, &total, 1, 3);
    EXPECT_TRUE(context->rank != 3 || total == 5 * 42);
    std::fflush(nullptr);
    ::_exit(HasFailure() ? 1 : 0);
  });
}

TEST_P(Diagnosis, ATimeoutNamesTheRanksThatHaveNotEnteredAndNoWaitingNeighbour) {
  runProcesses(7, GetParam(), [&](const Context& context) {
    context->barrier();
    context->barrier();
    if (context->rank != 3 && context->rank != 6) {
      context->setTimeout(context->rank == 1 ? 2s : kPatience);
      const std::string own = gloo::MakeString("failed on rank ", context->rank);
      const std::string error =
          errorOf<IoException>([&] { expectSumWorks(context, 1000, AlgorithmKind::Ring); });
      EXPECT_THAT(error, AllOf(HasSubstr(own),
                               HasSubstr("2000ms for allreduce of 1000 uint32 (sum), call 3"),
                               ContainsRegex("rank 3 \\(.*, rank 6 \\(.* have not entered it"),
                               Not(HasSubstr("stopped"))));
      EXPECT_THAT(error.substr(error.find("Timed out")), Not(ContainsRegex("rank [01245]")));
      failures_.add();
    }
    failures_.await(5);
  });
}

TEST_P(Diagnosis, AStoppedRankIsSilentAndABusyOneIsNot) {
  runWithVictims(6, {4}, GetParam(), [&](const Context& context) {
    if (context->rank == 4) {
      std::raise(SIGSTOP);
    }
    if (context->rank != 1) {
      context->setTimeout(2s);
      expectFailure(
          [&] { context->barrier(); },
          ContainsRegex("complete. rank 4 \\([^)]*\\)( \\[.*\\])? stopped answering.*down. "
                        "rank 1 \\([^)]*\\) is running but has not entered"));
    }
    failures_.await(4);
  });
}

TEST_P(Diagnosis, AReceiveTellsASilentSenderFromABusyOne) {
  runWithVictims(4, {3}, GetParam(), [&](const Context& context) {
    char byte = 0;
    const auto buffer = context->createUnboundBuffer(&byte, 1);
    if (context->rank == 3) {
      std::raise(SIGSTOP);
    } else if (context->rank < 2) {
      buffer->recv(context->rank + 2, 0);
      expectFailure([&] { buffer->waitRecv(1s); },
                    context->rank == 0
                        ? testing::Matcher<std::string>(
                              AllOf(HasSubstr("waiting for rank 2"), Not(HasSubstr("stopped"))))
                        : ContainsRegex("rank 3 .* stopped answering"));
    }
    failures_.await(2);
  });
}

TEST_P(Diagnosis, AMismatchIsReportedWithBothCallsWhateverTheAlgorithms) {
  runProcesses(5, GetParam(), [&](const Context& context) {
    std::vector<int32_t> many(1 << 20);
    std::vector<float> few(1024);
    expectFailure([&] { context->run(context->rank == 1 ? sumOf(many) : sumOf(few)); },
                  promptly(AllOf(HasSubstr("rank 1: allreduce of 1048576 int32"),
                                 ContainsRegex("rank [0234]: allreduce of 1024 float32"))));
    failures_.await(5);
  });
}

TEST_P(Diagnosis, AMismatchSparesAnEarlierCallThatASlowRankHasYetToMake) {
  runProcesses(3, GetParam(), [&](const Context& context) {
    const Context side = context->split(0, 0);
    if (context->rank == 2) {
      side->barrier();  // Its frames come behind the news.
    }
    int value = context->rank == 0 ? 42 : 0;
    context->broadcast(&value, 1, 0);
    EXPECT_EQ(value, 42);
    std::vector<float> data(context->rank == 1 ? 2 : 1);
    expectFailure([&] { context->run(sumOf(data)); }, promptly(HasSubstr("Ranks disagree")));
    if (context->rank != 2) {
      side->barrier();
    }
  });
}

TEST_P(Diagnosis, RanksThatEachWaitForTheOtherToSendAreToldSo) {
  runProcesses(2, GetParam(), [&](const Context& context) {
    float value = 0;
    expectFailure([&] { context->broadcast(&value, 1, 1 - context->rank); },
                  promptly(AllOf(HasSubstr("rank 0: broadcast of 1 float32 with root rank 1"),
                                 HasSubstr("rank 1: broadcast of 1 float32 with root rank 0"))));
    failures_.await(2);
  });
}

TEST_P(Diagnosis, RanksThatBothSentAndReturnedLearnAtTheirNextCall) {
  runProcesses(2, GetParam(), [&](const Context& context) {
    float value = 0;
    const auto calls = [&] {
      context->broadcast(&value, 1, context->rank);
      context->barrier();
    };
    expectFailure(calls, promptly(HasSubstr("rank 1: broadcast of 1 float32 with root rank 1")));
    failures_.await(2);
  });
}

TEST_P(Diagnosis, UnevenCountsThatDifferAreReportedWithBothSizes) {
  for (const size_t sent : {1024, 976}) {
    runProcesses(2, GetParam(), [&](const Context& context) {
      std::vector<int8_t> in(2000);
      std::vector<int8_t> out(2000);
      const bool sender = context->rank == 1;
      const auto calls = [&] {
        context->alltoallv(in.data(), {sender ? sent : 0, 0}, out.data(),
                           {0, sender ? 0 : size_t{1000}});
        context->barrier();
      };
      expectFailure(
          calls,
          ContainsRegex(gloo::MakeString(
              "rank 1: alltoallv of int8 sending (more than )?[0-9]+ elements.*expecting 1000")));
    });
  }
}

TEST_P(Diagnosis, AWrongCollectiveInGloosSpellingIsReportedByTheDeadline) {
  runProcesses(2, GetParam(), [&](const Context& context) {
    std::vector<float> data(8);
    gloo::Call call = sumOf(data);
    call.semantics = gloo::Semantics::GlooFunction;
    call.collective = context->rank == 0 ? CollectiveKind::Allreduce : CollectiveKind::Broadcast;
    call.timeout = context->rank == 0 ? 2s : kPatience;
    expectFailure([&] { context->run(call); },
                  AllOf(HasSubstr("2000ms for allreduce of 8 float32"),
                        HasSubstr("rank 1 waits in broadcast of 8 float32")));
  });
}

TEST_P(Diagnosis, AnAbortFromAnotherThreadWakesEveryWaiterOnEveryRank) {
  const SharedCounter waiting;
  runProcesses(6, GetParam(), [&](const Context& context) {
    const Context other = context->split(0, 0);
    std::jthread aborter;
    if (context->rank == 4) {
      aborter = std::jthread([&] {
        waiting.await(6);
        context->abort("out of patience");
      });
    }
    char byte = 0;
    const auto buffer = context->createUnboundBuffer(&byte, 1);
    buffer->recv((context->rank + 1) % 6, 0);
    waiting.add();
    const auto reason = ContainsRegex("rank 4 .* aborted the context: out of patience");
    expectFailure([&] { buffer->waitRecv(); }, reason);
    expectFailure([&] { context->barrier(); }, reason);
    expectSumWorks(other);
  });
}

REGLOO_ON_WIRINGS(Diagnosis, Wiring::Shm, Wiring::Tcp, REGLOO_FABRICS);

TEST(Fingerprint, TellsApartCallsThatDifferInAnythingAndQuotesThem) {
  using Change = void (*)(gloo::Call&, Plan&);
  const std::vector<std::pair<Change, const char*>> variants{
      {[](gloo::Call&, Plan&) {}, "reduce of 8 float32 with root rank 0"},
      {[](gloo::Call& call, Plan&) { call.root = 4; }, "with root rank 4"},
      {[](gloo::Call& call, Plan&) { call.count = size_t{1} << 38; }, "of 274877906944 float32"},
      {[](gloo::Call& call, Plan&) { call.count = size_t{1} << 39; }, "hash to"},
      {[](gloo::Call& call, Plan&) { call.count = size_t{1} << 42; }, "hash to"},
      {[](gloo::Call& call, Plan&) { call.compression = gloo::Compression::Int8; }, "to int8"},
      {[](gloo::Call& call, Plan&) { call.op = gloo::Op::Max; }, "(max)"},
      {[](gloo::Call& call, Plan&) { call.setElementType<int32_t>(); }, "8 int32"},
      {[](gloo::Call& call, Plan&) { call.setElementType<std::array<char, 12>>(); }, "of 12 bytes"},
      {[](gloo::Call& call, Plan&) { call.setElementType<std::array<char, 99>>(); }, "large"},
      {[](gloo::Call& call, Plan&) { call.setElementType<std::array<char, 98>>(); }, "large"},
      {[](gloo::Call& call, Plan&) { call.collective = CollectiveKind::Barrier; }, "barrier"},
      {[](gloo::Call&, Plan& plan) { plan.algorithm = AlgorithmKind::Ring; }, "by ring"},
  };
  std::vector<Fingerprint> seen;
  for (const auto& [change, words] : variants) {
    std::vector<float> data(8);
    gloo::Call call = sumOf(data);
    call.collective = CollectiveKind::Reduce;
    Plan plan{};
    change(call, plan);
    const Fingerprint next(call, plan, 5, true);
    EXPECT_TRUE(std::ranges::none_of(seen, [&](Fingerprint old) { return old.agreesWith(next); }))
        << words;
    seen.push_back(next);
    EXPECT_THAT(next.describe(5, seen.front()), HasSubstr(words));
  }
}

}  // namespace
}  // namespace regloo::test
