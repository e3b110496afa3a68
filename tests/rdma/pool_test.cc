// How much memory a NIC's pool pins.

#include "transport/rdma/pool.h"

#include <gmock/gmock.h>

#include <list>
#include <span>

#include "tests/support/environment.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using rdma::PinnedShare;
using rdma::Pool;
using rdma::Slot;
using testing::HasSubstr;

constexpr size_t kPacketBytes = 64 << 10;
constexpr size_t kLeastPoolBytes = 32 << 10;

TEST(Pool, ShrinksUntilTheNicAcceptsIt) {
  for (const size_t cap : {kLeastPoolBytes, size_t{100000}, size_t{1} << 20}) {
    const size_t left = PinnedShare::left();
    std::span<char> pinned;
    const Pool pool({kPacketBytes}, 1, "pin", [&](char* data, size_t size) {
      pinned = {data, size};
      return size > cap ? ENOMEM : 0;
    });
    EXPECT_LE(pinned.size(), cap);
    EXPECT_EQ(left - PinnedShare::left(), pinned.size());
    EXPECT_GT(pool.receiveCount(), 1);
    EXPECT_EQ(pool.sizeOf(pool.receiveCount()), Pool::kLarge);
    const char* end = pinned.data();
    for (Slot slot = 0; slot < pool.slotCount(); slot++) {
      ASSERT_GE(pool.data(slot), end);
      end = pool.data(slot) +
            (pool.sizeOf(slot) == Pool::kLarge ? pool.packetBytes() : Pool::kSmallBytes);
    }
    EXPECT_LE(end, pinned.data() + pinned.size());
  }
}

TEST(Pool, SaysWhatItNeedsWhenEvenTheLeastIsRefused) {
  const size_t left = PinnedShare::left();
  EXPECT_THAT(
      errorOf<gloo::IoException>(
          [] { Pool({kPacketBytes}, 1, "pin", [](char*, size_t) { return ENOMEM; }); }),
      AllOf(HasSubstr("pin failed: Cannot allocate memory"), HasSubstr("32768 more bytes")));
  EXPECT_EQ(PinnedShare::left(), left);
}

TEST(Pool, HasRoomForWhatAFastNicKeepsInFlight) {
  constexpr size_t kProduct = 100'000'000'000 / 8 * 75 / 1'000'000;  // 100 Gbit/s for 75 us.
  constexpr size_t kRails = 4;
  const size_t left = PinnedShare::left();
  if (PinnedShare::spare() < left) {
    GTEST_SKIP() << "this needs a higher limit on locked memory";
  }
  std::list<Pool> pools;
  while (pools.size() < kRails) {
    Pool& pool = pools.emplace_back(Pool::Shape{kPacketBytes, 32, 2, 4 * kProduct}, kRails, "pin",
                                    [](char*, size_t) { return 0; });
    size_t held = 0;
    while (pool.take(Pool::kLarge, held)) {
      held++;
    }
    EXPECT_GT(held * pool.packetBytes(), kProduct);
  }
  EXPECT_GE(PinnedShare::left(), left / 2);
}

TEST(Pool, ManyDevicesShareOneBudget) {
  const ScopedEnvironment environment(Environment{{"REGLOO_PINNED_MIB", "4"}});
  constexpr size_t kBudget = 4 << 20;
  size_t pinned = 0;
  std::list<Pool> pools;
  for (int device = 0; device < 32; device++) {
    pools.emplace_back(Pool::Shape{kPacketBytes}, 1, "pin", [&](char*, size_t size) {
      pinned += size;
      return 0;
    });
  }
  // A device still gets the least when the budget is spent.
  EXPECT_LE(pinned, kBudget + 20 * kLeastPoolBytes);
  EXPECT_GT(pools.front().packetBytes(), pools.back().packetBytes());
  pools.clear();
  EXPECT_EQ(PinnedShare::left(), kBudget);
}

}  // namespace
}  // namespace regloo::test
