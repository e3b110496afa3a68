// The contract of gloo/transport/link.h. A transport joins with one line in `kCandidates`.

#include <csignal>
#include <random>

#include "tests/support/certificates.h"
#include "tests/support/choppy_transport.h"
#include "tests/support/flow.h"
#include "tests/support/ranks.h"
#include "tests/support/shared_counter.h"
#include "tests/transport/stripes.h"
#include "transport/shm/transport.h"
#include "transport/tcp/transport.h"
#include "transport/tls/transport.h"

namespace regloo::test {
namespace {

struct Candidate {
  const char* name;
  /// Throws EnforceNotMet if this machine lacks what the transport needs.
  std::unique_ptr<Transport> (*make)();
  /// Of a fabric, which is skipped where that is missing.
  Wiring wiring = Wiring::Shm;
  /// Whether connections are made to take further sockets before they are tested.
  bool striped = false;
};

std::unique_ptr<Transport> makeTls() {
  static const tls::Credentials kCredentials = tls::loadCredentials(Certificates().files());
  return tls::makeTransport(tcp::makeTransport(tcp::chooseAddress("127.0.0.1")), kCredentials);
}

template <Wiring kWiring>
Candidate fabricCandidate(const char* name) {
  return {name, [] { return makeRdmaTransport(kWiring); }, kWiring};
}

const std::array kCandidates{
    Candidate{"Shm", [] { return shm::makeTransport(); }},
    Candidate{"TcpOnIPv4", [] { return tcp::makeTransport(tcp::chooseAddress("127.0.0.1")); }},
    Candidate{"TcpOnIPv6", [] { return tcp::makeTransport(tcp::chooseAddress("::1")); }},
    Candidate{"TcpBeforeStriping", makeStripedTcp},
    Candidate{"TcpStriped", makeStripedTcp, Wiring::Tcp, true},
    Candidate{"Tls", makeTls},
    Candidate{"Choppy", [] { return makeChoppy(shm::makeTransport(), 1); }},
    fabricCandidate<Wiring::Ibverbs>("Ibverbs"),
    fabricCandidate<Wiring::LibfabricVerbs>("LibfabricVerbs"),
    fabricCandidate<Wiring::LibfabricTcp>("LibfabricTcp"),
    fabricCandidate<Wiring::LibfabricShm>("LibfabricShm"),
};

bool becomesReady(pollfd descriptor) {
  return ::poll(&descriptor, 1, std::chrono::milliseconds(kPatience).count()) == 1;
}

/// Arms a link, and expects `event` to wake it. One with no descriptor is polled, and needs no
/// waking.
void expectWakeUp(Link& link, bool sending, const std::function<void()>& event) {
  const pollfd descriptor = link.arm(sending);
  event();
  EXPECT_TRUE(descriptor.fd < 0 || becomesReady(descriptor));
  link.disarm(descriptor.fd >= 0);
}

void sendByte(Flow& flow) {
  eventually("the link takes a byte", [&] { return flow.offer(1, 0) == 1; });
}

/// Waits until `writer` has at most `most` bytes unsent. The reader reads nothing, but it may have
/// to be polled.
void awaitDeparture(Link& writer, Link& reader, size_t most = 0) {
  eventually("the bytes leave", [&] {
    writer.flush();
    return writer.unsent() <= most || (doze(reader), false);
  });
}

class Conformance : public testing::TestWithParam<Candidate> {
 protected:
  /// Thins out a sweep where the NIC may be emulated.
  static int stride() { return needsNic(GetParam().wiring) ? 13 : 1; }

  void SetUp() override {
    REGLOO_SKIP_WITHOUT(GetParam().wiring);
    try {
      near_ = GetParam().make();
    } catch (const gloo::EnforceNotMet& error) {
      GTEST_SKIP() << error.what();
    }
    far_ = GetParam().make();
  }

  Connection connect(Transport& to) {
    Connection connection(*near_, to);
    if (GetParam().striped) {
      stripe(connection, to);
    }
    return connection;
  }

  /// Runs `body` on a new connection, once with each end as the writer.
  void inEachDirection(
      const std::function<void(std::unique_ptr<Link>&, std::unique_ptr<Link>&, Flow&)>& body) {
    for (const bool diallerWrites : {true, false}) {
      SCOPED_TRACE(diallerWrites ? "from the dialler" : "from the acceptor");
      Connection connection = connect(*far_);
      auto& writer = diallerWrites ? connection.dialled : connection.accepted;
      auto& reader = diallerWrites ? connection.accepted : connection.dialled;
      Flow flow(writer.get(), reader.get());
      body(writer, reader, flow);
    }
  }

  std::unique_ptr<Transport> near_;
  std::unique_ptr<Transport> far_;
};

TEST_P(Conformance, HasANameAndAnAddressOfItsOwn) {
  EXPECT_FALSE(near_->name().empty());
  EXPECT_EQ(near_->name(), far_->name());
  EXPECT_LE(near_->address().size(), size_t{Transport::kMaxAddressBytes});
  EXPECT_NE(near_->address(), far_->address());
}

TEST_P(Conformance, AnnouncesEachCallOnce) {
  EXPECT_EQ(far_->accept(), nullptr);
  const auto dialled = near_->dial(far_->address());
  EXPECT_TRUE(far_->descriptor() < 0 || becomesReady({far_->descriptor(), POLLIN, 0}));
  const auto accepted = acceptOne(*far_);
  EXPECT_EQ(far_->accept(), nullptr);
  pollfd listener{far_->descriptor(), POLLIN, 0};
  EXPECT_EQ(::poll(&listener, 1, 0), 0);
}

TEST_P(Conformance, KeepsOrderAtEverySize) {
  inEachDirection([](auto& writer, auto&, Flow& flow) {
    std::vector<size_t> sizes;
    for (size_t size = 1; size < 2200; size += stride()) {
      sizes.push_back(size);
    }
    for (const size_t edge : {size_t{16384}, writer->pieceBytes(), 3 * writer->pieceBytes()}) {
      sizes.insert(sizes.end(), {edge - 1, edge, edge + 1});
    }
    for (const size_t size : sizes) {
      for (const size_t head : {size_t{0}, std::min<size_t>(size, 40), size}) {
        flow.transfer(size - flow.offer(head, size - head));
      }
    }
    EXPECT_EQ(flow.peekAndRelease(1), 0);
  });
}

TEST_P(Conformance, KeepsOrderBothWaysAtOnceWhereverItIsCut) {
  const Connection connection = connect(*far_);
  std::array flows{Flow(connection.dialled.get(), connection.accepted.get(), 1),
                   Flow(connection.accepted.get(), connection.dialled.get(), 2)};
  std::minstd_rand random;
  const auto anySize = [&] { return 1 + random() % (size_t{1} << random() % 18); };
  for (int step = 0; step < 10000; step += stride()) {
    Flow& flow = flows[random() % 2];
    switch (random() % 3) {
      case 0: flow.offer(random() % 64, anySize()); break;
      case 1: flow.peekAndRelease(anySize()); break;
      default: flow.receive(anySize());
    }
  }
  for (Flow& flow : flows) {
    flow.drain();
    EXPECT_GT(flow.received, 0);
  }
}

TEST_P(Conformance, PeekedBytesStayWhileMoreArrive) {
  inEachDirection([](auto& writer, auto& reader, Flow& flow) {
    flow.fill();
    ByteSpan peeked{};
    eventually("bytes arrive",
               [&] { return writer->flush(), (peeked = reader->peek(4096)).size > 0; });
    const std::string copy(peeked.data, peeked.size);
    flow.fill();
    EXPECT_TRUE(copy == std::string(peeked.data, peeked.size));
    flow.drain();
  });
}

TEST_P(Conformance, AFullLinkRefusesAndHoldsUpNoOther) {
  inEachDirection([&](auto& writer, auto& reader, Flow& flow) {
    flow.fill();
    EXPECT_GT(flow.sent, 0);
    Flow(reader.get(), writer.get(), 1).transfer(300000);
    const Connection other = connect(*far_);
    Flow(other.dialled.get(), other.accepted.get(), 2).transfer(300000);
    flow.transfer(300000);
  });
}

TEST_P(Conformance, ArrivingBytesWakeTheReader) {
  inEachDirection([](auto&, auto& reader, Flow& flow) {
    for (int round = 0; round < 100; round++) {
      eventually("an idle link is quiet", [&] { return !doze(*reader); });
      expectWakeUp(*reader, false, [&] {
        EXPECT_EQ(flow.peekAndRelease(1), 0);
        sendByte(flow);
      });
      flow.drain();
    }
  });
}

TEST_P(Conformance, ALinkThatIsStillConnectingWakesItsWriter) {
  const auto dialled = near_->dial(far_->address());
  std::unique_ptr<Link> accepted;
  expectWakeUp(*dialled, true, [&] {
    accepted = acceptOne(*far_);
    EXPECT_EQ(accepted->peek(1).size, 0);
    accepted->flush();
  });
  Flow(dialled.get(), accepted.get()).transfer(1);
}

TEST_P(Conformance, RoomWakesTheWriter) {
  inEachDirection([](auto& writer, auto&, Flow& flow) {
    for (int round = 0; round < 3; round++) {
      flow.fill();
      eventually("an idle link is quiet", [&] { return !doze(*writer); });
      expectWakeUp(*writer, true, [&] { flow.drain(); });
      sendByte(flow);
    }
  });
}

TEST_P(Conformance, UnsentFallsToNothingAndWakesTheWriter) {
  inEachDirection([](auto& writer, auto& reader, Flow& flow) {
    // Stop short of a full link, where the wake-up could be for room instead.
    while (flow.offer(0, 4096) > 0 && writer->unsent() == 0) {
    }
    EXPECT_LE(writer->unsent(), flow.sent);
    if (writer->unsent() > 0) {
      expectWakeUp(*writer, true, [&] { flow.drain(); });
    }
    flow.drain();
    awaitDeparture(*writer, *reader);
  });
}

TEST_P(Conformance, ABreakWakesTheReader) {
  inEachDirection([](auto& writer, auto& reader, Flow& flow) {
    eventually("an idle link is quiet", [&] { return !doze(*reader); });
    expectWakeUp(*reader, false, [&] { writer.reset(); });
    flow.readToTheEnd();
    EXPECT_EQ(flow.received, 0);
  });
}

TEST_P(Conformance, WhatLeftBeforeACloseArrives) {
  inEachDirection([&](auto& writer, auto& reader, Flow& flow) {
    Flow unread(reader.get(), writer.get());
    sendByte(unread);
    flow.fill();
    awaitDeparture(*writer, *reader, flow.sent - 1);
    const size_t departed = flow.sent - writer->unsent();
    writer.reset();
    // The transports go on, and must not reuse what the reader has yet to see.
    const Connection other = connect(*far_);
    Flow(other.dialled.get(), other.accepted.get(), 1).transfer(300000);
    Flow(other.accepted.get(), other.dialled.get(), 2).transfer(300000);
    flow.readToTheEnd();
    EXPECT_GT(departed, 0);
    EXPECT_GE(flow.received, departed);
    EXPECT_LE(flow.received, flow.sent);
  });
}

TEST_P(Conformance, WhatLeftAKilledProcessArrives) {
  if (GetParam().wiring == Wiring::LibfabricVerbs) {
    GTEST_SKIP() << "this provider does not work in the child of a process that uses it";
  }
  const SharedCounter heard;
  const SharedCounter departed;
  Processes child(1, [&, address = far_->address()](int) {
    const auto transport = GetParam().make();
    const auto link = transport->dial(address);
    Flow flow(link.get(), nullptr);
    sendByte(flow);
    eventually("the parent has the byte", [&] { return link->flush(), heard.value() > 0; });
    flow.fill();
    eventually("more leaves", [&] { return link->flush(), flow.sent - link->unsent() > 1; });
    departed.add(flow.sent - link->unsent());
    std::raise(SIGKILL);
  });
  const auto link = acceptOne(*far_);
  Flow flow(nullptr, link.get());
  eventually("the first byte arrives", [&] { return flow.receive(1) == 1; });
  heard.add();
  eventually("more has left", [&] { return doze(*link), departed.value() > 0; });
  ASSERT_EQ(child.wait(0), 128 + SIGKILL);
  flow.readToTheEnd();
  EXPECT_GT(departed.value(), 1);
  EXPECT_GE(flow.received, departed.value());
}

TEST_P(Conformance, WritingToAClosedLinkRaisesNoSignalAndLosesNoInput) {
  const auto previous = std::signal(SIGPIPE, SIG_DFL);
  inEachDirection([](auto& writer, auto& reader, Flow& flow) {
    Flow lastWords(reader.get(), writer.get());
    sendByte(lastWords);
    awaitDeparture(*reader, *writer);
    reader->arm(false);  // So that the writer tries to wake it.
    reader.reset();
    for (int attempt = 0; attempt < 100; attempt++) {
      try {
        flow.offer(40, attempt % 2 == 0 ? 1 : 50000);
      } catch (const std::exception& error) {
        EXPECT_STRNE(error.what(), "");
      }
      doze(*writer);
    }
    lastWords.readToTheEnd();
    EXPECT_EQ(lastWords.received, 1);
  });
  std::signal(SIGPIPE, previous);
}

TEST_P(Conformance, DiallingADeadAddressFails) {
  const std::vector<char> address = std::exchange(far_, nullptr)->address();
  std::unique_ptr<Link> link;
  try {
    link = near_->dial(address);
  } catch (const std::exception& error) {
    EXPECT_STRNE(error.what(), "");
    return;
  }
  ASSERT_NE(link, nullptr);
  Flow(nullptr, link.get()).readToTheEnd();
}

TEST_P(Conformance, ACallThatIsNeverAcceptedFailsWithItsListener) {
  const auto link = near_->dial(far_->address());
  expectWakeUp(*link, false, [&] { far_.reset(); });
  Flow(nullptr, link.get()).readToTheEnd();
}

TEST_P(Conformance, AMalformedAddressIsRefused) {
  EXPECT_THROW(near_->dial({}), std::exception);
  EXPECT_THROW(near_->dial({'a', 'b', 'c'}), std::exception);
}

TEST_P(Conformance, OneBodyServesSeveralPeersAtTheirOwnPace) {
  std::vector<std::unique_ptr<Transport>> transports;
  std::vector<Connection> peers;
  std::vector<Flow> flows;
  for (int peer = 0; peer < 4; peer++) {
    transports.push_back(GetParam().make());
    peers.push_back(connect(*transports.back()));
    flows.emplace_back(peers.back().dialled.get(), peers.back().accepted.get());
  }
  // Bodies of one id begin alike, but need not be equally long.
  constexpr size_t kBody = 30000;
  std::minstd_rand random;
  for (int step = 0; step < 6000; step += stride()) {
    Flow& flow = flows[random() % flows.size()];
    if (random() % 2 == 0) {
      const size_t rest = kBody - flow.sent % kBody;
      flow.offer(0, rest == kBody && random() % 2 == 0 ? kBody / 2 : rest, 1 + flow.sent);
    } else {
      flow.peekAndRelease(kBody);
    }
  }
  for (Flow& flow : flows) {
    flow.drain();
    EXPECT_GT(flow.received, kBody);
  }
}

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::ValuesIn(kCandidates),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace regloo::test
