#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <fstream>
#include <numeric>

#include "tests/support/flow.h"
#include "tests/support/hosts.h"
#include "tests/support/ranks.h"
#include "tests/support/sanitizer.h"
#include "transport/shm/distance.h"
#include "transport/shm/link.h"
#include "transport/shm/pool.h"
#include "transport/shm/transport.h"

namespace regloo::test {
namespace {

using shm::Pool;
using testing::HasSubstr;

TEST(Shm, StalledPeersThatHoldTheWholePoolHoldUpNoOther) {
  const auto near = shm::makeTransport();
  const auto far = shm::makeTransport();
  std::vector<Connection> stalled;
  std::vector<Flow> flows;
  for (size_t peer = 0; peer < Pool::kSlots + 1; peer++) {
    stalled.emplace_back(*near, *far);
    flows.emplace_back(stalled.back().dialled.get(), stalled.back().accepted.get(), peer + 1);
    flows.back().fill();
  }
  const Connection live(*near, *far);
  Flow flow(live.dialled.get(), live.accepted.get());
  EXPECT_LT(flow.offer(0, Pool::kSlotBytes), Pool::kSlotBytes) << "the pool is not exhausted";
  flow.transfer(2 * Pool::kBytes);
  for (Flow& late : flows) {
    late.drain();
  }
  EXPECT_EQ(flow.offer(0, Pool::kSlotBytes), Pool::kSlotBytes) << "the slots did not come back";
}

TEST(Shm, DeadPeersGiveTheirSlotsBack) {
  const auto near = shm::makeTransport();
  const auto far = shm::makeTransport();
  for (size_t peer = 0; peer < Pool::kSlots + 1; peer++) {
    Connection connection(*near, *far);
    Flow flow(connection.dialled.get(), nullptr);
    ASSERT_EQ(flow.offer(0, Pool::kSlotBytes), Pool::kSlotBytes);
    connection.accepted.reset();
    Flow(nullptr, connection.dialled.get()).readToTheEnd();
  }
}

TEST(Shm, ABodyForSeveralPeersIsStoredOnce) {
  Pool pool;
  const std::vector<char> body(5000);
  const auto slot = pool.store({body.data(), 4000}, 7);
  EXPECT_EQ(pool.store({body.data(), 4000}, 7), slot);
  EXPECT_NE(pool.store({body.data(), 5000}, 7), slot);
  EXPECT_NE(pool.store({body.data(), 4000}, 0), pool.store({body.data(), 4000}, 0));
}

TEST(Shm, ABodyForAFarCoreArrivesWholeAtAnyAlignment) {
  Pool pool;
  std::vector<char> bytes(Pool::kSlotBytes + kCacheLine);
  std::iota(bytes.begin(), bytes.end(), 0);
  for (const size_t skip : {0, 1, 63}) {
    for (const size_t size : {size_t{1}, size_t{1201}, Pool::kSlotBytes}) {
      const char* const body = bytes.data() + skip;
      const uint32_t slot = pool.store({body, size}, 0, true).value_or(0);
      const char* const stored = pool.data() + Pool::offsetOf(slot, Pool::skewOf(body));
      EXPECT_TRUE(std::equal(body, body + size, stored)) << size << " bytes after " << skip;
    }
  }
}

TEST(Shm, ADistanceFollowsItsPeerAndIgnoresStrayTimings) {
  shm::Distance distance;
  const auto isFarAfterEach = [&](int slowOneIn) {
    std::vector<bool> verdicts;
    for (int load = 1; load <= 60; load++) {
      distance.note(load % slowOneIn == 0);
      verdicts.push_back(distance.isFar());
    }
    return std::vector(verdicts.begin() + 40, verdicts.end());
  };
  EXPECT_THAT(isFarAfterEach(10), testing::Each(false));
  EXPECT_THAT(isFarAfterEach(2), testing::Each(true));
  EXPECT_THAT(isFarAfterEach(10), testing::Each(false));
}

TEST(Shm, MemoryOfAnotherSizeOrThatCouldShrinkIsRefused) {
  const auto refusal = [](const Descriptor& segment) {
    return errorOf<gloo::IoException>([&] { Mapping(segment, 8192); });
  };
  EXPECT_THAT(refusal(createSegment(4096)), HasSubstr("another layout"));
  const Descriptor unsealed(::memfd_create("test", MFD_CLOEXEC), "memfd_create");
  ASSERT_EQ(::ftruncate(unsealed.get(), 8192), 0);
  EXPECT_THAT(refusal(unsealed), HasSubstr("another layout"));
}

TEST(Shm, ACallerThatIdlesOrOffersRubbishHasNothingMappedOrHandedToIt) {
  Pool pool;
  const Descriptor oversized = createSegment(2 * Pool::kBytes);
  const auto mappings = [] {
    std::ifstream maps("/proc/self/maps");
    int count = 0;
    for (std::string line; std::getline(maps, line);) {
      count += line.find("memfd:regloo") != std::string::npos ? 1 : 0;
    }
    return count;
  };
  const int before = mappings();
  for (const bool offersMemory : {false, true}) {
    std::array<int, 2> ends{};
    ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    const Descriptor caller(ends[0], "socketpair");
    const auto link = shm::makeLink({ends[1], "socketpair"}, shm::Side::Acceptor, pool);
    EXPECT_EQ(link->peek(1).size, 0);
    if (offersMemory) {
      sendSegment(caller, oversized.get());
    } else {
      ASSERT_EQ(::send(caller.get(), "rubbish", 7, 0), 7);
    }
    EXPECT_THROW(link->peek(1), gloo::IoException);
    EXPECT_EQ(mappings(), before);
    EXPECT_LT(receiveSegment(caller).get(), 0);
  }
}

TEST(Shm, ACallDroppedUnreadIsWorthRepeatingAndARefusedOneIsNot) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizer cannot check a virtual call without a descriptor");
  const auto near = shm::makeTransport();
  const auto far = shm::makeTransport();
  const auto dropped = near->dial(far->address());
  acceptOne(*far);
  EXPECT_THROW(dropped->peek(1), gloo::transport::Congested);

  const auto refused = near->dial(far->address());
  auto accepted = acceptOne(*far);
  rlimit limit{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &limit), 0);
  const rlimit none{0, limit.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &none), 0);
  const std::string cause = errorOf<gloo::IoException>([&] { accepted->peek(1); });
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
  EXPECT_THAT(cause, HasSubstr("ulimit -n"));
  accepted.reset();
  EXPECT_THAT(errorOf<gloo::IoException>([&] { refused->peek(1); }), HasSubstr("without offering"));
}

TEST(Shm, ALimitOnFileSizeIsAnErrorAndNotASignal) {
  Processes child(1, [](int) {
    const rlimit limit{65536, 65536};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
    EXPECT_THAT(errorOf<gloo::IoException>(shm::makeTransport), HasSubstr("ulimit -f"));
  });
  EXPECT_EQ(child.wait(0), 0);
}

TEST(Shm, AnotherHostIsOutOfReach) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(1);
  Processes child(1, [&, address = shm::makeTransport()->address()](int) {
    hosts.enter(0);
    EXPECT_EQ(shm::makeTransport()->dial(address), nullptr);
  });
  EXPECT_EQ(child.wait(0), 0);
}

}  // namespace
}  // namespace regloo::test
