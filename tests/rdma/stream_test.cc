// The layer that ibverbs and libfabric share, under faults that their software devices never show.

#include <gmock/gmock.h>

#include <list>

#include "tests/support/eventually.h"
#include "tests/support/flow.h"
#include "tests/support/memory_rail.h"
#include "tests/support/ranks.h"
#include "transport/rdma/transport.h"
#include "transport/tcp/transport.h"

namespace regloo::test {
namespace {

using testing::HasSubstr;

constexpr size_t kSmallestPool = 32 << 10;
constexpr size_t kRoomyPool = 1 << 20;

class RdmaFaults : public testing::Test {
 protected:
  struct Host {
    std::vector<MemoryRail*> rails;
    std::unique_ptr<Transport> transport;
  };

  Host& addHost(size_t railCount, size_t mostPinned) {
    Host& host = hosts_.emplace_back();
    rdma::Rails rails;
    while (rails.size() < railCount) {
      auto rail = std::make_unique<MemoryRail>(network_, "nic" + std::to_string(network_.size()),
                                               4096, mostPinned);
      host.rails.push_back(rail.get());
      rails.push_back(std::move(rail));
    }
    host.transport = rdma::makeTransport(
        "memory", tcp::makeTransport(tcp::chooseAddress("127.0.0.1")), std::move(rails));
    return host;
  }

  /// Writes to both ends until each has failed, and returns why.
  static std::array<std::string, 2> errorsOf(const std::array<Link*, 2>& ends) {
    std::array<std::string, 2> errors;
    eventually("both ends fail", [&] {
      for (size_t end = 0; end < 2; end++) {
        try {
          doze(*ends[end]);
          Flow(ends[end], nullptr).offer(1, 0);
        } catch (const gloo::IoException& error) {
          errors[end] = error.what();
        }
      }
      return !errors[0].empty() && !errors[1].empty();
    });
    return errors;
  }

 private:
  MemoryRail::Network network_;
  std::list<Host> hosts_;
};

TEST_F(RdmaFaults, OrderSurvivesShuffledRailsOfUnequalHosts) {
  Host& near = addHost(2, kRoomyPool);
  Host& far = addHost(3, kSmallestPool);
  for (MemoryRail* rail : {near.rails[0], near.rails[1], far.rails[0], far.rails[1]}) {
    rail->shuffles = true;
  }
  const Connection link(*near.transport, *far.transport);
  std::array flows{Flow(link.dialled.get(), link.accepted.get(), 1),
                   Flow(link.accepted.get(), link.dialled.get(), 2)};
  std::minstd_rand random;
  for (int step = 0; step < 30000; step++) {
    Flow& flow = flows[random() % 2];
    const size_t size = 1 + random() % (size_t{1} << random() % 14);
    random() % 3 == 0 ? flow.offer(random() % 64, size) : flow.receive(size);
  }
  for (Flow& flow : flows) {
    flow.transfer(1000000);
  }
  for (const Host* host : {&near, &far}) {
    EXPECT_GT(host->rails[0]->packetsReceived, 100);
    EXPECT_GT(host->rails[1]->packetsReceived, 100);
  }
  EXPECT_EQ(far.rails[2]->packetsReceived, 0);
}

TEST_F(RdmaFaults, WhatHasLeftArrivesAfterACloseWhateverTheOrder) {
  Host& near = addHost(2, kRoomyPool);
  Host& far = addHost(2, kRoomyPool);
  far.rails[0]->shuffles = far.rails[1]->shuffles = true;
  for (int polls = 0; polls < 40; polls += 4) {
    Connection link(*near.transport, *far.transport);
    Flow flow(link.dialled.get(), link.accepted.get());
    flow.fill();
    for (int poll = 0; poll < polls; poll++) {
      doze(*link.accepted);
    }
    const size_t departed = flow.sent - link.dialled->unsent();
    EXPECT_TRUE(polls > 0 || departed == 0);
    link.dialled.reset();
    flow.readToTheEnd();
    EXPECT_GE(flow.received, departed);
  }
}

TEST_F(RdmaFaults, StoppedPeersThatHoldSlotsStarveNoOtherLink) {
  for (const size_t pool : {kSmallestPool, kRoomyPool}) {
    Host& near = addHost(1, pool);
    std::list<Connection> links;
    for (int peer = 0; peer < 13; peer++) {
      links.emplace_back(*near.transport, *addHost(1, pool).transport);
    }
    std::vector<Flow> flows;
    for (const Connection& link : links) {
      flows.emplace_back(link.dialled.get(), link.accepted.get());
      if (&link != &links.back()) {
        flows.back().fill();
      }
    }
    flows.back().transfer(300000);
    Flow(links.back().accepted.get(), links.back().dialled.get()).transfer(300000);
    const Connection newcomer(*near.transport, *addHost(1, pool).transport);
    for (Flow& flow : flows) {
      flow.transfer(100000);
      EXPECT_EQ(flow.received, flow.sent);
    }
  }
}

TEST_F(RdmaFaults, UnreadLinksDoNotUseUpTheReceiveSlots) {
  Host& far = addHost(1, kSmallestPool);
  std::list<Connection> links;
  std::vector<Flow> flows;
  for (int peer = 0; peer < 8; peer++) {
    const Connection& link = links.emplace_back(*addHost(1, kRoomyPool).transport, *far.transport);
    flows.emplace_back(link.dialled.get(), link.accepted.get(), peer).fill();
    eventually("all has left", [&] { return doze(*link.accepted), link.dialled->unsent() == 0; });
  }
  EXPECT_GT(far.rails[0]->packetsReceived, 4 * far.rails[0]->pool().receiveCount());
  std::for_each(flows.rbegin(), flows.rend(), [](Flow& flow) { flow.transfer(100000); });
}

TEST_F(RdmaFaults, SixtyThreeSendersNeverFindARationingNicWithoutAReceive) {
  Host& far = addHost(1, 2 * kRoomyPool);
  far.rails[0]->rations = true;
  std::list<Connection> links;
  std::vector<Flow> flows;
  while (links.size() < 63) {
    Host& near = addHost(1, kSmallestPool);
    near.rails[0]->rations = true;
    const Connection& link = links.emplace_back(*near.transport, *far.transport);
    flows.emplace_back(link.dialled.get(), link.accepted.get(), links.size());
  }
  for (const size_t bytes : {1, 100, 5000, 1, 100000, 1}) {
    for (Flow& flow : flows) {
      while (flow.offer(0, bytes) > 0) {
      }
    }
    std::ranges::for_each(flows, &Flow::drain);
  }
  EXPECT_GT(far.rails[0]->packetsReceived, 2 * far.rails[0]->pool().receiveCount());
  EXPECT_EQ(far.rails[0]->misses, 0);
}

TEST_F(RdmaFaults, AFailedSendEndsItsOwnLinkAndTellsBothEndsWhy) {
  Host& near = addHost(1, kRoomyPool);
  Host& far = addHost(1, kRoomyPool);
  const Connection link(*near.transport, *far.transport);
  const Connection other(*near.transport, *addHost(1, kRoomyPool).transport);
  far.rails[0]->rejection = "status 10";
  EXPECT_THAT(errorsOf({link.dialled.get(), link.accepted.get()}),
              testing::Each(HasSubstr("status 10")));
  Flow(other.dialled.get(), other.accepted.get()).transfer(300000);
}

TEST_F(RdmaFaults, ANicThatFailsIsNamedAtBothEnds) {
  Host& near = addHost(2, kRoomyPool);
  const Connection link(*near.transport, *addHost(2, kRoomyPool).transport);
  near.rails[1]->breakdown = "on fire";
  EXPECT_THAT(errorsOf({link.dialled.get(), link.accepted.get()}),
              testing::Each(HasSubstr("nic1: on fire")));
}

TEST_F(RdmaFaults, SilentRailsFailTheProbeAndOneIsNamed) {
  Host& near = addHost(2, kRoomyPool);
  Host& far = addHost(2, kRoomyPool);
  for (MemoryRail* rail : {near.rails[0], near.rails[1], far.rails[0], far.rails[1]}) {
    rail->deaf = true;
  }
  const auto dialled = near.transport->dial(far.transport->address());
  const auto accepted = acceptOne(*far.transport);
  EXPECT_THAT(errorsOf({dialled.get(), accepted.get()}),
              testing::Each(testing::ContainsRegex("no packet gets through nic[02]. Listen")));
}

TEST_F(RdmaFaults, ALinkDoesWithoutARailThatIsSilentOrFails) {
  Host& near = addHost(3, kRoomyPool);
  Host& far = addHost(3, kRoomyPool);
  near.rails[0]->deaf = far.rails[0]->deaf = true;
  near.rails[2]->rejection = far.rails[2]->rejection = "no route";
  testing::internal::CaptureStderr();
  for (int links = 0; links < 2; links++) {
    const Connection link(*near.transport, *far.transport);
    Flow flow(link.dialled.get(), link.accepted.get());
    flow.transfer(300'000);
    eventually("all has left", [&] { return link.dialled->unsent() == 0; });
  }
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("does without one of its NICs"));
  EXPECT_GT(far.rails[1]->packetsReceived, 140);
}

}  // namespace
}  // namespace regloo::test
