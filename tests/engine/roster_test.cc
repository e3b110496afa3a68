#include "engine/net/roster.h"

#include <gtest/gtest.h>

#include "api/transport_context.h"
#include "gloo/transport/tcp/device.h"

namespace regloo::test {
namespace {

TEST(Roster, KeepsMembersOnlyForTheRanksInUse) {
  constexpr int kSize = 1000;
  const auto context = gloo::transport::tcp::CreateDevice("127.0.0.1")->createContext(0, kSize);
  Communicator& communicator = TransportContext::from(*context).communicator();
  const Engine::Guard guard = communicator.lock();
  Roster& roster = guard.dispatcher().findGroup(1)->roster();
  const auto recordFor = [&](int rank, const std::string& hostName) {
    Record record = roster.ownRecord();
    record.rank = rank;
    record.endpoint.host += rank / 4;
    record.endpoint.hostName = hostName;
    return record;
  };
  const Member& early = roster.member(7);
  EXPECT_FALSE(roster.knows(7));
  EXPECT_EQ(roster.nameOf(8), "rank 8");
  for (int rank = kSize - 1; rank > 0; rank--) {
    roster.introduce(recordFor(rank, std::to_string(rank / 4)));
  }
  roster.introduce(recordFor(9, "again"));

  EXPECT_EQ(roster.topology().hostCount(), kSize / 4);
  EXPECT_EQ(encode(roster.recordOf(999)), encode(recordFor(999, "249")));
  EXPECT_EQ(roster.nameOf(9), "rank 9 (again)");
  EXPECT_EQ(early.record.value().name(), "rank 7 (1)");
  EXPECT_EQ(roster.member(8).record.value().name(), "rank 8 (2)");
  EXPECT_EQ(roster.inUse().size(), 3);
}

}  // namespace
}  // namespace regloo::test
