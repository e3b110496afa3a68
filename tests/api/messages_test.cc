// Tagged messages: UnboundBuffer, and the send and recv of Context.

#include <gmock/gmock.h>
#include <malloc.h>

#include <numeric>
#include <thread>

#include "gloo/short_names.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::EnforceNotMet;
using gloo::IoException;
using testing::HasSubstr;
using Ints = std::vector<int>;

constexpr size_t kInt = sizeof(int);

Ints counting(size_t count, int first) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

auto bufferOver(const Context& context, Ints& values) {
  return context->createUnboundBuffer(values.data(), values.size() * kInt);
}

class Messages : public WiringTest {
 protected:
  /// More than can be sent before the receiver agrees to it.
  static size_t largeCount() { return isSlow(GetParam()) ? 300000 : 3000000; }

  static void run(const RankBody& onRank0, const RankBody& onRank1) {
    runThreads(2, GetParam(),
               [&](const Context& context) { (context->rank == 0 ? onRank0 : onRank1)(context); });
  }
};

TEST_P(Messages, MatchBySlotAndThenInOrder) {
  constexpr uint64_t kHigh = uint64_t{1} << 63;
  run(
      [](const Context& context) {
        Ints large = counting(largeCount(), 0);
        Ints small{-1, -2, -3};
        const auto largeBuffer = bufferOver(context, large);
        const auto smallBuffer = bufferOver(context, small);
        largeBuffer->send(1, 7);
        smallBuffer->send(1, 7, 0, 0);
        smallBuffer->send(1, 7, kInt);
        smallBuffer->send(1, kHigh + 7, 0, kInt);
        for (auto* buffer : {&smallBuffer, &smallBuffer, &smallBuffer, &largeBuffer}) {
          int peer = -1;
          EXPECT_TRUE((*buffer)->waitSend(&peer));
          EXPECT_EQ(peer, 1);
        }
      },
      [](const Context& context) {
        Ints large(largeCount());
        Ints small(6, 9);
        const auto largeBuffer = bufferOver(context, large);
        const auto smallBuffer = bufferOver(context, small);
        smallBuffer->recv(0, kHigh + 7, 0, kInt);
        smallBuffer->waitRecv();
        largeBuffer->recv(0, 7);
        smallBuffer->recv(0, 7, kInt, kInt);
        smallBuffer->recv(0, 7, 2 * kInt);
        smallBuffer->waitRecv(20s);
        smallBuffer->waitRecv(std::chrono::system_clock::now() + 20s);
        largeBuffer->waitRecv();
        EXPECT_EQ(small, (Ints{-1, 9, -2, -3, 9, 9}));
        EXPECT_TRUE(large == counting(largeCount(), 0));
      });
}

TEST_P(Messages, ReceiveFromAnyTakesOneMessageFromTheListedRanks) {
  runThreads(4, GetParam(), [](const Context& context) {
    Ints values(4, context->rank);
    const auto buffer = bufferOver(context, values);
    if (context->rank > 0) {
      buffer->send(0, 5, 0, kInt);
      buffer->waitSend();
      return;
    }
    buffer->recv({0, 1, 2, 2, 0}, 5, 0, kInt);
    buffer->recv({2, 1}, 5, kInt, kInt);
    Ints peers(2);
    for (int& peer : peers) {
      buffer->waitRecv(&peer);
    }
    buffer->recv(3, 5, 2 * kInt, kInt);
    buffer->waitRecv();
    EXPECT_THAT(peers, testing::UnorderedElementsAre(1, 2));
    EXPECT_THAT(values, testing::AnyOf(Ints{1, 2, 3, 0}, Ints{2, 1, 3, 0}));
  });
}

TEST_P(Messages, ReceiveFromAnyKeepsItsPlaceBeforeADirectedReceive) {
  runThreads(3, GetParam(), [](const Context& context) {
    Ints values = context->rank == 1 ? Ints{1, 2} : Ints{0, 0};
    const auto buffer = bufferOver(context, values);
    if (context->rank == 0) {
      buffer->recv({1, 2}, 0, 0, kInt);
      buffer->recv(1, 0, kInt);
    }
    context->barrier();
    for (size_t index = 0; index < 2 && context->rank == 1; index++) {
      buffer->send(0, 0, index * kInt, kInt);
      buffer->waitSend();
    }
    if (context->rank == 0) {  // Rank 2 leaves meanwhile.
      EXPECT_TRUE(buffer->waitRecv() && buffer->waitRecv());
      EXPECT_EQ(values, (Ints{1, 2}));
    }
  });
}

TEST_P(Messages, ALongMessageFailsBothRanksAndWritesNothing) {
  runThreads(2, GetParam(), [](const Context& context) {
    Ints values(3, context->rank);
    const auto buffer = bufferOver(context, values);
    context->rank == 1 ? buffer->send(0, 4) : buffer->recv(1, 4, 0, 2 * kInt);
    const auto wait = [&] { context->rank == 1 ? buffer->waitSend() : buffer->waitRecv(); };
    EXPECT_THAT(errorOf<IoException>(wait),
                testing::ContainsRegex("rank 1 .* sent 12 bytes with tag 4.* room for 8 bytes"));
    EXPECT_EQ(values, Ints(3, context->rank));
  });
}

TEST_P(Messages, AbortsAreLatchedAndCancelNothing) {
  runThreads(2, GetParam(), [](const Context& context) {
    const int other = 1 - context->rank;
    Ints values{context->rank, -1};
    const auto buffer = bufferOver(context, values);
    buffer->abortWaitRecv();
    buffer->abortWaitRecv();
    buffer->abortWaitSend();
    EXPECT_FALSE(buffer->waitRecv());
    EXPECT_FALSE(buffer->waitSend());

    buffer->recv(other, 0, kInt);
    {
      const std::jthread aborter([&] { buffer->abortWaitRecv(); });
      EXPECT_FALSE(buffer->waitRecv());
    }
    context->barrier();
    buffer->send(other, 0, 0, kInt);
    EXPECT_TRUE(buffer->waitRecv());
    EXPECT_TRUE(buffer->waitSend());
    EXPECT_EQ(values[1], other);
  });
}

TEST_P(Messages, ASendCompletesOnlyAfterItsReceiveIsPosted) {
  std::atomic<bool> posted = false;
  runThreads(2, GetParam(), [&](const Context& context) {
    Ints value{context->rank + 8};
    const auto buffer = bufferOver(context, value);
    if (context->rank == 0) {
      buffer->send(1, 0);
      const std::jthread waiter([&] { EXPECT_TRUE(buffer->waitSend() && posted); });
      for (int round = 0; round < 100; round++) {
        context->barrier();
      }
      return;
    }
    for (int round = 0; round < 100; round++) {
      context->barrier();  // The message has long arrived by the last of these.
    }
    posted = true;
    buffer->recv(0, 0);
    buffer->waitRecv();
    EXPECT_EQ(value[0], 8);
  });
}

TEST_P(Messages, ADestroyedBufferIsNeverTouchedAndItsSendsStillArrive) {
  run(
      [](const Context& context) {
        Ints values = counting(largeCount(), 1);
        bufferOver(context, values)->send(1, 1);
        bufferOver(context, values)->recv(1, 2);
        std::ranges::fill(values, 0);
        context->barrier();
        context->barrier();
        int value = 0;
        context->recv(&value, 1, 1, 2);
        EXPECT_EQ(value, 1);
        EXPECT_EQ(values[0], 0);
      },
      [](const Context& context) {
        Ints values(largeCount());
        context->barrier();
        context->recv(values.data(), values.size(), 0, 1);
        EXPECT_TRUE(values == counting(largeCount(), 1));
        context->send(values.data(), 1, 0, 2);
        context->barrier();
      });
}

TEST_P(Messages, DestroyingAReceiveInMidMessageReleasesTheSender) {
  runThreads(2, GetParam(), [](const Context& context) {
    Ints values(largeCount(), context->rank);
    auto buffer = bufferOver(context, values);
    const int mark = 0;
    if (context->rank == 1) {
      buffer->send(0, 0);
      context->send(&mark, 0, 0, 1);
      EXPECT_TRUE(buffer->waitSend());
    } else {
      context->recv(values.data(), 0, 1, 1);  // So the large message has been announced.
      buffer->recv(1, 0);
      buffer.reset();
      std::ranges::fill(values, 0);
    }
    context->barrier();
    EXPECT_TRUE(values == Ints(largeCount(), context->rank));
  });
}

TEST_P(Messages, TenThousandAreOutstandingAtOnce) {
  const int messages = needsNic(GetParam()) ? 1000 : 10000;
  runThreads(2, GetParam(), [&](const Context& context) {
    // Rank 0 finds its messages waiting, and rank 1's receives wait for theirs.
    Ints out = counting(messages, context->rank);
    Ints in(messages);
    const auto sender = bufferOver(context, out);
    const auto receiver = bufferOver(context, in);
    const int other = 1 - context->rank;
    if (context->rank == 0) {
      context->barrier();
    }
    for (int index = 0; index < messages; index++) {
      sender->send(other, index % 100, index * kInt, kInt);
      receiver->recv(other, index % 100, index * kInt, kInt);
    }
    if (context->rank == 1) {
      context->barrier();
    }
    for (int index = 0; index < messages; index++) {
      ASSERT_TRUE(sender->waitSend() && receiver->waitRecv());
    }
    EXPECT_TRUE(in == counting(messages, other));
  });
}

TEST_P(Messages, ATimeoutFailsTheWholeContext) {
  for (const bool sending : {false, true}) {
    runThreads(2, GetParam(), [&](const Context& world) {
      const Context context = world->split(0, 0);
      Ints value(1);
      const auto buffer = bufferOver(context, value);
      world->barrier();
      if (context->rank == 0) {
        sending ? buffer->send(1, 0) : buffer->recv(1, 0);
        EXPECT_THAT(
            errorOf<IoException>(
                [&] { sending ? buffer->waitSend(20ms) : buffer->waitRecv(20ms); }),
            HasSubstr(gloo::MakeString("Timed out waiting 20ms for ", sending ? "send" : "recv",
                                       " operation to complete")));
        EXPECT_THROW(buffer->send(1, 0), IoException);
      }
      world->barrier();
      EXPECT_THAT(errorOf<IoException>([&] { context->barrier(); }), HasSubstr("Timed out"));
    });
  }
}

TEST_P(Messages, APeerThatLeavesFailsOnlyWhatNeedsIt) {
  runThreads(3, GetParam(), [](const Context& context) {
    Ints value{context->rank};
    if (context->rank == 2) {
      context->barrier();
      return context->send(value.data(), 1, 0);
    }
    context->barrier();
    const auto buffer = bufferOver(context, value);
    buffer->recv(2, 1);
    EXPECT_THAT(errorOf<IoException>([&] { buffer->waitRecv(); }),
                HasSubstr("Connection closed by peer: rank 2"));
    buffer->send(2, 1);
    EXPECT_THROW(buffer->waitSend(), IoException);
    if (context->rank == 1) {
      return context->send(value.data(), 1, 0);
    }
    for (const int peer : {2, 1}) {
      context->recv(value.data(), 1, peer);
      EXPECT_EQ(value[0], peer);
    }
  });
}

TEST_P(Messages, BadArgumentsAreNamed) {
  runThreads(2, GetParam(), [](const Context& context) {
    const int other = 1 - context->rank;
    Ints values(2);
    const auto buffer = bufferOver(context, values);
    const auto rejects = [](const char* text, const std::function<void()>& call) {
      EXPECT_THAT(errorOf<EnforceNotMet>(call), HasSubstr(text));
    };
    rejects("5 bytes at offset 4 does not fit", [&] { buffer->send(other, 0, 4, 5); });
    rejects("at offset 9 does not fit", [&] { buffer->recv(other, 0, 9); });
    rejects("must be from 0 to 1", [&] { buffer->send(-1, 0); });
    rejects("with rank 2", [&] { buffer->recv(Ints{other, 2}, 0); });
    rejects("no rank", [&] { buffer->recv(Ints{}, 0); });
    rejects("null buffer", [&] { context->createUnboundBuffer(nullptr, 4)->send(other, 0); });
    if (GetParam() != Wiring::Ibverbs) {
      EXPECT_THROW(buffer->getRemoteKey(), gloo::InvalidOperationException);
    }
    context->barrier();
  });
}

// Blocking calls have a short cut, which must not change what matches what.
TEST_P(Messages, BlockingAndAsyncCallsMatchInTheOrderOfPosting) {
  constexpr int kRounds = 30;
  const auto countIn = [](int round) { return size_t{round % 5 == 4 ? 40000U : 37U} * round / 29; };
  run(
      [&](const Context& context) {
        for (int round = 0; round < kRounds; round++) {
          const Ints first = counting(countIn(round), round);
          const gloo::Work work = context->sendAsync(first.data(), first.size(), 1, 7);
          for (const int tag : {7, 8, 9, 9}) {
            context->send(&tag, 1, 1, tag);
          }
          work.wait();
          int echo = -1;
          EXPECT_EQ(context->recv(&echo, 1, 1).bytes, kInt);
          EXPECT_EQ(echo, round);
        }
      },
      [&](const Context& context) {
        for (int round = 0; round < kRounds; round++) {
          Ints first(countIn(round));
          Ints rest(5, -1);
          const gloo::Work work = context->recvAsync(first.data(), first.size(), 0, 7);
          context->recv(rest.data(), 1, 0, 7);
          work.wait();
          context->recv(&rest[1], 1, 0, 9);
          context->recv(&rest[2], 1, 0, 8);
          EXPECT_EQ(context->recv(&rest[3], 2, 0, 9).bytes, kInt);
          EXPECT_TRUE(first == counting(first.size(), round));
          EXPECT_EQ(rest, (Ints{7, 9, 8, 9, -1}));
          context->send(&round, 1, 0);
        }
      });
}

TEST_P(Messages, ContextMethodsTellTheSourceAndTheSize) {
  runThreads(4, GetParam(), [](const Context& context) {
    const auto messageOf = [](int rank) { return counting(largeCount() / 9 * rank * rank, rank); };
    if (context->rank > 0) {
      const Ints message = messageOf(context->rank);
      return context->sendAsync(message.data(), message.size(), 0, 3).wait();
    }
    Ints sources;
    for (int turn = 1; turn < context->size; turn++) {
      Ints message(largeCount());
      const auto got = context->recv(message.data(), message.size(), gloo::kAnySource, 3);
      message.resize(got.bytes / kInt);
      EXPECT_TRUE(message == messageOf(got.rank));
      sources.push_back(got.rank);
    }
    EXPECT_THAT(sources, testing::UnorderedElementsAre(1, 2, 3));
    EXPECT_THROW(context->recv(sources.data(), 1, gloo::kAnySource), IoException);
  });
}

REGLOO_ON_EVERY_WIRING(Messages, REGLOO_FABRICS);

TEST(MessageSlots, TenThousandLeaveNothingBehind) {
  const auto heapBytes = [] { return ::mallinfo2().uordblks; };
  const size_t before = heapBytes();
  if (const std::vector<std::string> probe(1000, std::string(100, 'x')); heapBytes() <= before) {
    GTEST_SKIP() << "This allocator does not report its use.";
  }
  runProcesses(2, Wiring::Shm, [&](const Context& context) {
    Ints values(2);
    const auto exchange = [&](uint64_t first, uint64_t last) {
      for (uint64_t slot = first; slot < last; slot++) {
        const auto buffer = bufferOver(context, values);
        buffer->send(1 - context->rank, slot, 0, kInt);
        buffer->recv(1 - context->rank, slot, kInt);
        ASSERT_TRUE(buffer->waitSend() && buffer->waitRecv());
      }
    };
    exchange(0, 1000);
    const size_t warm = heapBytes();
    exchange(1000, 11000);
    EXPECT_LT(heapBytes(), warm + 40000);  // Four bytes a slot.
  });
}

}  // namespace
}  // namespace regloo::test
