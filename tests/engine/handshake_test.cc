// Whom an engine lets in.

#include <gmock/gmock.h>

#include "engine/communicator.h"
#include "gloo/rendezvous/hash_store.h"
#include "tests/engine/devices.h"
#include "tests/support/eventually.h"
#include "transport/shm/transport.h"
#include "transport/tcp/transport.h"

namespace regloo::test {
namespace {

using gloo::IoException;
using testing::AllOf;
using testing::HasSubstr;

std::unique_ptr<gloo::transport::Transport> makeTransport(Wiring wiring) {
  return wiring == Wiring::Shm ? shm::makeTransport()
                               : tcp::makeTransport(tcp::chooseAddress("127.0.0.1"));
}

Transports transportsFor(Wiring wiring) {
  Transports transports;
  transports.push_back(makeTransport(wiring));
  return transports;
}

std::shared_ptr<Engine> makeEngine(Wiring wiring) {
  return Engine::create(transportsFor(wiring));
}

/// Says something to a listener, and waits until it hangs up.
void expectHangUpAfter(gloo::transport::Link& link, const std::string& words) {
  eventually("the words are taken", [&] {
    return link.send({}, {words.data(), words.size()}, 0) == words.size();
  });
  link.flush();
  const auto listen = [&] {
    pollfd descriptor = link.arm(false);
    link.disarm(::poll(&descriptor, 1, 100) > 0);
    return link.peek(1).size > 0;
  };
  EXPECT_THROW(eventually("the listener hangs up", listen), IoException);
}

using Strangers = WiringTest;

TEST_P(Strangers, DoNotDisturbAListener) {
  gloo::rendezvous::HashStore store;
  const auto body = [&](int rank) {
    Communicator communicator(makeEngine(GetParam()), rank, 2);
    const auto address = decodeRecord(communicator.record(), rank).endpoint.addresses[0].bytes;
    const auto stranger = makeTransport(GetParam());
    stranger->dial(address).reset();
    const auto idle = stranger->dial(address);
    const auto halting = stranger->dial(address);
    eventually("a byte is taken", [&] { return halting->send({"r", 1}, {}, 0) == 1; });
    expectHangUpAfter(*stranger->dial(address), std::string(100, 'x'));

    communicator.connect(store, kPatience);
    std::vector<uint32_t> data = termsOf(rank, 1000);
    communicator.run(sumOf(data), kPatience);
    EXPECT_EQ(data, totalsOf(2, 1000));
  };
  EXPECT_THAT(noticesOf([&] { onThreads(2, body); }), testing::IsEmpty());
}

TEST_P(Strangers, AnIdleOneIsNotWorkInFlight) {
  Switchboard board(transportsFor(GetParam()));
  Group& group = board.createGroup(0, 1, gloo::AlgorithmKind::Auto);
  const auto stranger = makeTransport(GetParam());
  const auto idle = stranger->dial(group.roster().ownRecord().endpoint.addresses[0].bytes);
  eventually("the call is accepted", [&] { return board.drain(); });
  EXPECT_FALSE(board.pending());
}

REGLOO_ON_WIRINGS(Strangers, Wiring::Shm, Wiring::Tcp);

TEST(Record, OneThatDoesNotFitIsRefusedWithTheReason) {
  const auto engine = makeEngine(Wiring::Tcp);
  Communicator own(engine, 0, 2);
  const auto refusal = [&](const std::vector<char>& record) {
    return errorOf<IoException>([&] { own.introduce(1, record); });
  };
  const std::vector<char> good = Communicator(engine, 1, 2).record();
  std::vector<char> newer = good;
  const uint32_t version = kProtocolVersion + 1;
  std::memcpy(&newer[sizeof kMagic], &version, sizeof version);
  EXPECT_THAT(refusal(newer),
              HasSubstr(gloo::MakeString("protocol version: rank 1 has ", version)));
  EXPECT_THAT(refusal(Communicator(engine, 1, 3).record()),
              AllOf(HasSubstr("number of ranks: rank 1"), HasSubstr("has 3"), HasSubstr("has 2")));
  for (const std::vector<char>& wrong : {own.record(),
                                         std::vector<char>(kRecordBytes, 'x'),
                                         std::vector(good.begin(), good.begin() + 50),
                                         {}}) {
    EXPECT_THAT(refusal(wrong), HasSubstr("given for rank 1 is not"));
  }
  EXPECT_NO_THROW(own.introduce(1, good));
}

}  // namespace
}  // namespace regloo::test
