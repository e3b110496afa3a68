// Pairs, their bound buffers, and the ways to connect them without connectFullMesh.

#include <gmock/gmock.h>

#include <csignal>
#include <latch>
#include <numeric>

#include "api/compat/remote_key.h"
#include "gloo/rendezvous/context.h"
#include "tests/support/ranks.h"
#include "tests/support/temp_directory.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::EnforceNotMet;
using gloo::IoException;
using gloo::transport::Pair;
using testing::HasSubstr;
using Ints = std::vector<int>;

constexpr size_t kIntBytes = sizeof(int);

auto senderOver(Pair& pair, int slot, Ints& values) {
  return pair.createSendBuffer(slot, values.data(), values.size() * kIntBytes);
}

auto receiverOver(Pair& pair, int slot, Ints& values) {
  return pair.createRecvBuffer(slot, values.data(), values.size() * kIntBytes);
}

class Pairs : public WiringTest {
 protected:
  static void onTwoRanks(const std::function<void(const Context&, Pair&)>& body) {
    runThreads(2, GetParam(), [&](const Context& context) {
      body(context, *context->getPair(1 - context->rank));
    });
  }
};

TEST_P(Pairs, ASendWritesAtItsOffsetAndCompletesOnceOnEachSide) {
  onTwoRanks([](const Context& context, Pair& pair) {
    Ints out{10 + context->rank, 20, 30};
    Ints in(6, -1);
    const auto sender = senderOver(pair, 3, out);
    const auto receiver = receiverOver(pair, 3, in);
    sender->send(kIntBytes, 2 * kIntBytes, 3 * kIntBytes);
    sender->send(0, 0, 6 * kIntBytes);
    sender->send(0, kIntBytes, kIntBytes);
    for (int send = 0; send < 3; send++) {
      sender->waitSend();
      receiver->waitRecv();
    }
    EXPECT_EQ(in, (Ints{-1, 11 - context->rank, -1, 20, 30, -1}));
    EXPECT_THAT(errorOf<EnforceNotMet>([&] { sender->waitSend(); }), HasSubstr("no send"));
  });
}

TEST_P(Pairs, DataSentBeforeTheReceiveBufferExistsIsDeliveredInOrder) {
  onTwoRanks([](const Context& context, Pair& pair) {
    Ints expected(isSlow(GetParam()) ? 200000 : 3000000);
    std::iota(expected.begin(), expected.end(), 0);
    if (context->rank == 0) {
      auto sender = senderOver(pair, 0, expected);
      sender->send();
      sender->send(0, kIntBytes, (expected.size() - 1) * kIntBytes);
      context->barrier();
      sender.reset();  // With no waitSend.
      std::ranges::fill(expected, -1);
      return context->barrier();
    }
    context->barrier();
    Ints in(expected.size());
    const auto receiver = receiverOver(pair, 0, in);
    receiver->waitRecv();
    receiver->waitRecv();
    expected.back() = 0;
    EXPECT_TRUE(in == expected);
    context->barrier();
  });
}

TEST_P(Pairs, ANoticeDoesNotOvertakeTheDataThatItAnnounces) {
  onTwoRanks([](const Context& context, Pair& pair) {
    Ints data(isSlow(GetParam()) ? 200000 : 1500000, context->rank == 0 ? 7 : 0);
    Ints notice{1};
    if (context->rank == 0) {
      const auto dataSender = senderOver(pair, 0, data);
      const auto noticeSender = senderOver(pair, 1, notice);
      dataSender->send();
      noticeSender->send();
      noticeSender->waitSend();
    } else {
      const auto dataReceiver = receiverOver(pair, 0, data);
      receiverOver(pair, 1, notice)->waitRecv();
      EXPECT_EQ(std::ranges::count(data, 7), std::ssize(data));
    }
  });
}

TEST_P(Pairs, ClosingWaitsForTheSendOfADestroyedUnboundBuffer) {
  onTwoRanks([](const Context& context, Pair& /*pair*/) {
    Ints data(200000, context->rank == 0 ? 7 : 0);
    auto buffer = context->createUnboundBuffer(data.data(), data.size() * kIntBytes);
    if (context->rank == 0) {
      buffer->send(1, 0);
      buffer.reset();
      context->barrier();
      context->closeConnections();
    } else {
      context->barrier();
      buffer->recv(0, 0);
      buffer->waitRecv();
      EXPECT_EQ(std::ranges::count(data, 7), std::ssize(data));
    }
  });
}

TEST_P(Pairs, DataOutlivesASenderThatNeverWaited) {
  std::latch gone(1);
  runThreads(2, GetParam(), [&](const Context& world) {
    Context context = world->split(0, 0);
    Ints value{7 * context->rank};
    if (context->rank == 1) {
      senderOver(*context->getPair(0), 0, value)->send();
      context.reset();
      return gone.count_down();
    }
    gone.wait();
    const auto receiver = receiverOver(*context->getPair(1), 0, value);
    receiver->waitRecv();
    EXPECT_EQ(value[0], 7);
    for (int attempt = 0; attempt < 2; attempt++) {
      EXPECT_THAT(errorOf<IoException>([&] { receiver->waitRecv(); }), HasSubstr("closed by peer"));
    }
  });
}

TEST_P(Pairs, BuffersShareASlotAndMemoryApartFromUnboundSlots) {
  onTwoRanks([](const Context& context, Pair& pair) {
    Ints ball{0};
    Ints tagged{context->rank, -1};
    const auto unbound = context->createUnboundBuffer(tagged.data(), 2 * kIntBytes);
    pair.recv(unbound.get(), 0, kIntBytes, kIntBytes);
    pair.setSync(true, context->rank == 0);
    const auto sender = senderOver(pair, 0, ball);
    const auto receiver = receiverOver(pair, 0, ball);
    for (int hit = 0; hit < 200; hit++) {
      if (hit % 2 == context->rank) {
        ball[0]++;
        sender->send();
      } else {
        receiver->waitRecv();
        ASSERT_EQ(ball[0], hit + 1);
      }
    }
    pair.send(unbound.get(), 0, 0, kIntBytes);
    EXPECT_TRUE(unbound->waitSend() && unbound->waitRecv());
    EXPECT_EQ(tagged[1], 1 - context->rank);
  });
}

TEST_P(Pairs, MisuseIsNamed) {
  onTwoRanks([](const Context& context, Pair& pair) {
    Ints value(1);
    auto receiver = receiverOver(pair, 5, value);
    const auto sender = senderOver(pair, 5, value);
    const auto rejects = [](const char* text, const std::function<void()>& call) {
      EXPECT_THAT(errorOf<EnforceNotMet>(call), HasSubstr(text));
    };
    rejects("exists already", [&] { receiverOver(pair, 5, value); });
    rejects("cannot send", [&] { receiver->send(); });
    rejects("cannot receive", [&] { sender->waitRecv(); });
    rejects("does not fit", [&] { sender->send(1, kIntBytes); });
    rejects("is null", [&] { pair.send(nullptr, 0); });
    rejects("is null", [&] { pair.put(nullptr, RegionKey(0, 0, ""), 0, 0, 0, 0); });
    rejects("is null", [&] { pair.get(nullptr, RegionKey(0, 0, ""), 0, 0, 0, 0); });
    rejects("must be from 0 to 1", [&] { context->getPair(2); });
    EXPECT_THROW(pair.setSync(false, false), gloo::InvalidOperationException);
    EXPECT_EQ(pair.getLocalRank(), context->rank);
    receiver.reset();
    EXPECT_NE(receiverOver(pair, 5, value), nullptr);
    context->barrier();
  });
}

TEST_P(Pairs, AWritePastTheReceiveBufferFailsAndWritesNothing) {
  onTwoRanks([](const Context& context, Pair& pair) {
    Ints values(4, context->rank);
    const auto overflow = [&] {
      if (context->rank == 1) {
        senderOver(pair, 0, values)->send(0, 2 * kIntBytes, kIntBytes);
        context->recv(values.data(), 1, 0);
      } else {
        pair.createRecvBuffer(0, values.data(), 2 * kIntBytes)->waitRecv();
      }
    };
    EXPECT_THAT(errorOf<IoException>(overflow), HasSubstr("has room for 8 bytes"));
    EXPECT_EQ(values, Ints(4, context->rank));
  });
}

TEST_P(Pairs, ATimeoutOrCloseEndsOnePairOnly) {
  runThreads(4, GetParam(), [](const Context& world) {
    const int rank = world->rank;
    const auto wiring = world->getDevice()->createContext(rank, 4);
    for (int peer = 0; peer < 4; peer++) {
      std::vector<char> address = wiring->createPair((rank + 1) % 4)->address().bytes();
      world->broadcast(address.data(), address.size(), peer);
      if (peer != rank) {
        wiring->getPair(peer)->connect(address);
      }
    }
    world->barrier();
    Ints value{rank};
    if (rank == 0) {
      wiring->setTimeout(20ms);
      const auto waitInVain = [&] { receiverOver(*wiring->getPair(1), 0, value)->waitRecv(); };
      EXPECT_THAT(errorOf<IoException>(waitInVain), HasSubstr("Timed out waiting 20ms"));
      wiring->setTimeout(30s);
      wiring->getPair(2)->close();
      EXPECT_FALSE(wiring->getPair(1)->isConnected() || wiring->getPair(2)->isConnected());
      EXPECT_TRUE(wiring->getPair(3)->isConnected());
      senderOver(*wiring->getPair(3), 0, value)->send();
    } else if (const auto receiver = receiverOver(*wiring->getPair(0), 0, value); rank == 3) {
      receiver->waitRecv();
      EXPECT_EQ(value[0], 0);
    } else {
      EXPECT_THAT(errorOf<IoException>([&] { receiver->waitRecv(); }),
                  HasSubstr(rank == 1 ? "Timed out" : "Connection closed by peer"));
    }
    world->barrier();
  });
}

/// Wired by hand, as by programs that swap addresses over MPI.
class ManualContext : public gloo::Context {
 public:
  ManualContext(gloo::Context& helper, const std::shared_ptr<gloo::transport::Device>& device)
      : Context(helper.rank, helper.size) {
    device_ = device;
    transportContext_ = device->createContext(rank, size);
    std::vector<std::vector<char>> addresses(size);
    for (int peer = 0; peer < size; peer++) {
      if (peer != rank) {
        const auto& pair = transportContext_->createPair(peer);
        EXPECT_FALSE(pair->isConnected());
        addresses[peer] = pair->address().bytes();
        EXPECT_LE(addresses[peer].size(), gloo::transport::Address::kMaxByteSize);
        helper.send(addresses[peer].data(), addresses[peer].size(), peer);
      }
    }
    for (int peer = 0; peer < size; peer++) {
      if (std::vector<char>& address = addresses[peer]; peer != rank) {
        EXPECT_EQ(helper.recv(address.data(), address.size(), peer).bytes, address.size());
        getPair(peer)->connect(address);
        EXPECT_TRUE(getPair(peer)->isConnected());
      }
    }
  }

  void setBufferTimeout(std::chrono::milliseconds timeout) {
    transportContext_->setTimeout(timeout);
  }
};

int sumOfRanks(gloo::Context& context) {
  int value = context.rank;
  context.allreduce(&value, 1);
  return value;
}

TEST_P(Pairs, WiredByHandCarryCollectives) {
  runThreads(4, GetParam(), [](const Context& helper) {
    ManualContext context(*helper, makeDevice(GetParam(), helper->rank + 9));
    EXPECT_EQ(sumOfRanks(context), 6);
  });
}

TEST_P(Pairs, RejectAnAddressThatIsNotThePeers) {
  const auto context = makeDevice(GetParam())->createContext(0, 2);
  Pair& pair = *context->createPair(1);
  EXPECT_THAT(errorOf<std::exception>([&] { pair.connect({'x'}); }), HasSubstr("rank 1"));
  EXPECT_THAT(errorOf<std::exception>([&] { pair.connect(pair.address().bytes()); }),
              HasSubstr("rank 1"));
  Ints value(1);
  EXPECT_THAT(errorOf<EnforceNotMet>([&] { senderOver(pair, 0, value)->send(); }),
              HasSubstr("not connected to rank 1"));
}

TEST_P(Pairs, AFactoryMakesIndependentContexts) {
  runThreads(3, GetParam(), [](const Context& backing) {
    backing->setTimeout(44s);
    gloo::rendezvous::ContextFactory factory(backing);
    auto ownDevice = makeDevice(GetParam(), backing->rank + 9);
    const Context first = factory.makeContext(backing->getDevice());
    const Context second = factory.makeContext(ownDevice);
    backing->closeConnections();
    EXPECT_THROW(backing->barrier(), IoException);
    EXPECT_EQ(first->getTimeout(), 44s);
    EXPECT_EQ(sumOfRanks(*first), 3);
    first->closeConnections();
    EXPECT_EQ(sumOfRanks(*second), 3);
  });
}

REGLOO_ON_EVERY_WIRING(Pairs, REGLOO_FABRICS);

/// Passes a value round the ring until that fails. Rank 0 sends itself `signal` on the way.
void circulate(gloo::Context& context, bool bound, int signal) {
  const int next = (context.rank + 1) % context.size;
  const int previous = (context.rank + context.size - 1) % context.size;
  Ints out(1);
  Ints in(1);
  const auto sender = senderOver(*context.getPair(next), 0, out);
  const auto receiver = receiverOver(*context.getPair(previous), 0, in);
  const auto unboundSender = context.createUnboundBuffer(out.data(), kIntBytes);
  const auto unboundReceiver = context.createUnboundBuffer(in.data(), kIntBytes);
  context.barrier();  // Under the context's own, long timeout.
  for (int lap = 0;; lap++) {
    if (context.rank == 0 && lap == 20) {
      ::raise(signal);
    }
    if (bound) {
      sender->send();
      receiver->waitRecv();
      sender->waitSend();
    } else {
      unboundSender->send(next, 0);
      unboundReceiver->recv(previous, 0);
      unboundReceiver->waitRecv();
      unboundSender->waitSend();
    }
  }
}

void expectAllToNotice(Wiring wiring, int size, bool bound, int signal) {
  const TempDirectory directory;
  Processes ranks(size, [&](int rank) {
    const Context world = connectThrough(directory.path(), rank, size, wiring);
    ManualContext ring(*world, world->getDevice());
    ring.setBufferTimeout(signal == SIGSTOP ? 500ms : 30s);
    EXPECT_THAT(errorOf<IoException>([&] { circulate(ring, bound, signal); }),
                HasSubstr(signal == SIGSTOP ? "Timed out" : "Connection closed by peer"));
  });
  for (int rank = 1; rank < size; rank++) {
    EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank << " of " << size << ", bound " << bound;
  }
}

using LostRank = WiringTest;

TEST_P(LostRank, KilledFailsEveryOther) {
  for (const int size : sweep(GetParam(), {2, 3, 4}, {3})) {
    expectAllToNotice(GetParam(), size, true, SIGKILL);
    expectAllToNotice(GetParam(), size, false, SIGKILL);
  }
}

TEST_P(LostRank, StoppedTimesEveryOtherOut) {
  expectAllToNotice(GetParam(), 4, true, SIGSTOP);
  expectAllToNotice(GetParam(), 3, false, SIGSTOP);
}

REGLOO_ON_WIRINGS(LostRank, Wiring::Shm, Wiring::Tcp, REGLOO_ALL_FABRICS);

}  // namespace
}  // namespace regloo::test
