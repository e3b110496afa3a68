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

std::string textOf(const std::vector<char>& bytes) {
  return {bytes.begin(), bytes.end()};
}

Record recordOf(Communicator& communicator) {
  return decodeRecord(textOf(communicator.startUp().record()), communicator.rank);
}

/// Says something to a listener, and returns all that it answers before it hangs up.
std::string answerTo(gloo::transport::Link& link, std::string_view words) {
  eventually("the words are taken", [&] {
    return link.send({}, {words.data(), words.size()}, 0) == words.size();
  });
  link.flush();
  std::string answer;
  const auto listen = [&] {
    pollfd descriptor = link.arm(false);
    link.disarm(::poll(&descriptor, 1, 10) > 0);
    for (char byte = 0; link.receive(&byte, 1) == 1;) {
      answer += byte;
    }
    return false;
  };
  EXPECT_THROW(eventually("the listener hangs up", listen), IoException);
  return answer;
}

std::unique_ptr<gloo::transport::Link> dial(gloo::transport::Transport& from, const Endpoint& to) {
  return from.dial(from.routes(to.addresses[0].bytes, true).front().address);
}

using Strangers = WiringTest;

TEST_P(Strangers, DoNotDisturbAListener) {
  gloo::rendezvous::HashStore store;
  const auto body = [&](int rank) {
    Communicator communicator(makeEngine(GetParam()), rank, 2);
    const Endpoint address = recordOf(communicator).endpoint;
    const auto stranger = makeTransport(GetParam());
    dial(*stranger, address).reset();
    const auto idle = dial(*stranger, address);
    const auto halting = dial(*stranger, address);
    eventually("a byte is taken", [&] { return halting->send({"r", 1}, {}, 0) == 1; });
    EXPECT_EQ(answerTo(*dial(*stranger, address), std::string(100, 'x')), "");

    communicator.startUp().connect(store, kPatience);
    std::vector<uint32_t> data = termsOf(rank, 1000);
    communicator.run(sumOf(data), kPatience);
    EXPECT_EQ(data, totalsOf(2, 1000));
  };
  EXPECT_THAT(noticesOf([&] { onThreads(2, body); }), testing::IsEmpty());
}

TEST_P(Strangers, AnIdleOneIsNotWorkInFlight) {
  Dispatcher board(transportsFor(GetParam()));
  Group& group = board.createGroup(0, 1, gloo::AlgorithmKind::Auto);
  const auto stranger = makeTransport(GetParam());
  const auto idle = dial(*stranger, group.roster().ownRecord().endpoint);
  eventually("the call is accepted", [&] { return board.drain(); });
  EXPECT_FALSE(board.pending());
}

TEST_P(Strangers, ACrowdOfIdleOnesHoldsFewDescriptorsAndKeepsNobodyOut) {
  gloo::rendezvous::HashStore store;
  Communicator first(makeEngine(GetParam()), 0, 2);
  Communicator second(makeEngine(GetParam()), 1, 2);
  const auto stranger = makeTransport(GetParam());
  std::vector<std::unique_ptr<gloo::transport::Link>> crowd(200);
  for (auto& link : crowd) {
    link = dial(*stranger, recordOf(first).endpoint);
  }
  onThreads(2, [&](int rank) { (rank == 0 ? first : second).startUp().connect(store, kPatience); });
  const auto dropped = [](const auto& link) {
    try {
      pollfd descriptor = link->arm(false);
      link->disarm(::poll(&descriptor, 1, 0) > 0);
      link->peek(1);
      return false;
    } catch (const IoException&) {
      return true;
    }
  };
  eventually("most are dropped", [&] { return std::ranges::count_if(crowd, dropped) >= 160; });
}

TEST_P(Strangers, OneThatKnowsTheAddressButNotTheKeyGetsNoProofAndNoFrameIn) {
  Communicator own(makeEngine(GetParam()), 0, 2);
  const Record record = recordOf(own);
  FrameHeader attach{};
  attach.kind = FrameKind::Attach;
  attach.group = record.group;
  attach.source = 1;
  std::string words(viewOf(Handshake::Hello{kMagic, kProtocolVersion, 1, record.endpoint.id, {}}));
  words.append(sizeof(Handshake::Answer), 'p').append(viewOf(attach));
  const auto stranger = makeTransport(GetParam());
  const std::string answer = answerTo(*dial(*stranger, record.endpoint), words);
  EXPECT_EQ(answer.substr(sizeof(Handshake::Hello)), std::string(sizeof(Handshake::Answer), 0));
  const auto guard = own.lock();
  EXPECT_EQ(guard.dispatcher().findGroup(1)->roster().member(1).peer, nullptr);
}

TEST_P(Strangers, ACallerOfAnotherVersionIsToldOursAndRemembered) {
  Communicator own(makeEngine(GetParam()), 0, 2);
  const Endpoint endpoint = recordOf(own).endpoint;
  const Handshake::Hello hello{kMagic, 77, 1, endpoint.id, {}};
  const auto stranger = makeTransport(GetParam());
  const std::string answer = answerTo(*dial(*stranger, endpoint), viewOf(hello));
  ASSERT_EQ(answer.size(), sizeof hello);
  EXPECT_EQ(answer.substr(sizeof kMagic, sizeof kProtocolVersion), viewOf(kProtocolVersion));
  gloo::rendezvous::HashStore store;
  EXPECT_THAT(
      errorOf<IoException>([&] { own.startUp().connect(store, std::chrono::milliseconds(10)); }),
      HasSubstr("turned away: it has protocol version 77"));
}

REGLOO_ON_WIRINGS(Strangers, Wiring::Shm, Wiring::Tcp);

TEST(Record, OneThatDoesNotFitIsRefusedWithTheReason) {
  const auto engine = makeEngine(Wiring::Tcp);
  Communicator own(engine, 0, 2);
  const auto refusal = [&](const std::vector<char>& record) {
    return errorOf<IoException>([&] { own.startUp().introduce(1, record); });
  };
  const std::vector<char> good = Communicator(engine, 1, 2).startUp().record();
  std::vector<char> newer = good;
  const uint32_t version = kProtocolVersion + 1;
  std::memcpy(&newer[sizeof kMagic], &version, sizeof version);
  EXPECT_THAT(refusal(newer), testing::ContainsRegex(
                                  gloo::MakeString("protocol version.*rank 1 .* has ", version)));
  EXPECT_THAT(refusal(Communicator(engine, 1, 3).startUp().record()),
              AllOf(HasSubstr("number of ranks: rank 1"), HasSubstr("has 3"), HasSubstr("has 2")));
  for (const std::vector<char>& wrong : {own.startUp().record(),
                                         std::vector<char>(good.size(), 'x'),
                                         std::vector(good.begin(), good.begin() + 50),
                                         {}}) {
    EXPECT_THAT(refusal(wrong), HasSubstr("given for rank 1 is not"));
  }
  EXPECT_NO_THROW(own.startUp().introduce(1, good));
}

}  // namespace
}  // namespace regloo::test
