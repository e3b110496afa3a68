// Every rank reports the code and the culprits of the first failure.

#include "engine/wire/cause.h"
#include "gloo/transport/tcp/device.h"
#include "tests/engine/victims.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;

template <typename Action>
void expectCause(ErrorCode code, const std::vector<int>& ranks, Action action) {
  try {
    action();
    ADD_FAILURE() << "Nothing was thrown.";
  } catch (const gloo::IoException& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_EQ(error.ranks(), ranks) << error.what();
  }
}

class ErrorCodes : public WiringTest {
 protected:
  /// The call fails so, and so does the next. Ranks stay up until `count` have seen that.
  void expectBarriersToFail(const Context& context, ErrorCode code, const std::vector<int>& ranks,
                            int count) {
    expectCause(code, ranks, [&] { context->barrier(); });
    expectCause(code, ranks, [&] { context->barrierAsync().wait(); });
    failed_.add();
    failed_.await(count);
  }

  SharedCounter failed_;
};

TEST_P(ErrorCodes, ADeadRankIsLost) {
  runWithVictims(5, {3}, GetParam(), [&](const Context& context) {
    if (context->rank == 3) {
      std::raise(SIGKILL);
    }
    expectBarriersToFail(context, ErrorCode::RankLost, {3}, 4);
  });
}

TEST_P(ErrorCodes, LateRanksCauseATimeout) {
  runProcesses(5, GetParam(), [&](const Context& context) {
    if (context->rank == 1 || context->rank == 4) {
      return failed_.await(3);
    }
    context->setTimeout(2s);
    expectBarriersToFail(context, ErrorCode::Timeout, {1, 4}, 3);
  });
}

TEST_P(ErrorCodes, AnAbortNamesItsCaller) {
  const SharedCounter connected;
  runProcesses(4, GetParam(), [&](const Context& context) {
    connected.add();
    connected.await(4);
    if (context->rank == 2) {
      context->abort("enough");
    }
    expectBarriersToFail(context, ErrorCode::Aborted, {2}, 4);
  });
}

TEST_P(ErrorCodes, AMismatchNamesBothSides) {
  runProcesses(2, GetParam(), [&](const Context& context) {
    std::vector<int> data(4 + context->rank);
    expectCause(ErrorCode::Mismatch, {0, 1}, [&] { context->allreduce(data.data(), data.size()); });
    expectBarriersToFail(context, ErrorCode::Mismatch, {0, 1}, 2);
  });
}

TEST_P(ErrorCodes, AGlooWaitTimesOutOnItsPeer) {
  runProcesses(3, GetParam(), [&](const Context& context) {
    if (int value = 0; context->rank == 0) {
      const auto buffer = context->createUnboundBuffer(&value, sizeof value);
      buffer->recv(2, 0);
      expectCause(ErrorCode::Timeout, {2}, [&] { buffer->waitRecv(300ms); });
      failed_.add();
    }
    failed_.await(1);
  });
}

REGLOO_ON_WIRINGS(ErrorCodes, Wiring::Shm, Wiring::Tcp);

TEST(StartUpErrorCode, NamesTheRankThatNeverCame) {
  const TempDirectory directory;
  onThreads(2, [&](int rank) {
    gloo::rendezvous::FileStore store(directory.path());
    gloo::rendezvous::Context context(rank, 3);
    context.setTimeout(2s);
    Device device = gloo::transport::tcp::CreateDevice("127.0.0.1");
    expectCause(ErrorCode::Timeout, {2}, [&] { context.connectFullMesh(store, device); });
  });
}

TEST(Cause, SurvivesTheWireAndKeepsWhatItCannotParse) {
  const Cause sent(ErrorCode::LinkBroken, {9, 2, 9}, "the text");
  const Cause heard = Cause::decode(sent.encode());
  EXPECT_EQ(heard.code, ErrorCode::LinkBroken);
  EXPECT_EQ(heard.ranks, (std::vector{2, 9}));
  EXPECT_EQ(heard.text, "the text");
  EXPECT_TRUE(Cause::decode(Cause().encode()).empty());
  EXPECT_EQ(Cause::decode("just words").text, "just words");
}

}  // namespace
}  // namespace regloo::test
