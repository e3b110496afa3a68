// How ibverbs chooses its ports, and copes with their faults.

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include <thread>

#include "tests/rdma/ibverbs_fixture.h"
#include "tests/support/eventually.h"
#include "transport/rdma/ibverbs/ports.h"

namespace regloo::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(Ibverbs, ChoosesARoutableGidWhereverItLies) {
  start(1, [&](int) {
    const auto entry = [](uint32_t index, ibv_gid_type type, const char* address) {
      ibv_gid_entry made{{}, index, 1, type, 0};
      ::inet_pton(AF_INET6, address, made.gid.raw);
      return made;
    };
    shim_->gids = {entry(0, IBV_GID_TYPE_ROCE_V1, "fe80::1"),
                   entry(1, IBV_GID_TYPE_ROCE_V2, "fe80::1"),
                   entry(2, IBV_GID_TYPE_ROCE_V2, "::ffff:169.254.0.1"),
                   entry(4, IBV_GID_TYPE_ROCE_V1, "::ffff:198.18.0.1"),
                   entry(7, IBV_GID_TYPE_ROCE_V2, "2001:db8::1"),
                   entry(9, IBV_GID_TYPE_ROCE_V2, "::ffff:198.18.0.1")};
    EXPECT_EQ(ibverbs::choosePorts({"", 0, 4})[0].gids[0].index, 4);
    EXPECT_THAT(errorOf<gloo::InvalidOperationException>([] {
                  ibverbs::choosePorts({"", 0, 3});
                }),
                HasSubstr("has no GID 3, only GID 9 (::ffff:198.18.0.1, RoCE v2)"));
    EXPECT_THAT(errorOf<gloo::InvalidOperationException>([] {
                  gloo::transport::ibverbs::CreateDevice({"mlx5_0", 1, 0});
                }),
                AllOf(HasSubstr("port 1 of mlx5_0"), HasSubstr("has rxe0:1")));
    // An address of this namespace comes first, and the side channel's before that.
    tcp::Placement side;
    side.local = {ibverbs::choosePorts({"", 0, 7})[0].gids[0].address()};
    EXPECT_EQ(ibverbs::choosePorts({}, side)[0].gids[0].index, 7);
    side.offered = {{AF_INET, {198, 18, 0, 1}}};
    EXPECT_EQ(ibverbs::choosePorts({}, side)[0].gids[0].index, 9);
    for (const int best : {9, 7}) {
      EXPECT_EQ(ibverbs::choosePorts({})[0].gids[0].index, best);
      shim_->gids.pop_back();
    }
    EXPECT_EQ(ibverbs::choosePorts({})[0].gids[0].index, 1);
  });
}

TEST_F(Ibverbs, TheRanksOfAHostShareOutItsNics) {
  const auto prepare = [](int rank) {
    ::unsetenv("REGLOO_CARDS");
    ::setenv("LOCAL_RANK", std::to_string(rank).c_str(), 1);
    ::setenv("LOCAL_WORLD_SIZE", "2", 1);
  };
  run(2, prepare, [&](const Context& context) {
    expectLargeBroadcastWorks(context);
    EXPECT_GT(VerbsShim::bytesOn(context->rank == 0 ? "rxe0" : "rxe1"), 0);
    EXPECT_EQ(VerbsShim::bytesOn(context->rank == 0 ? "rxe1" : "rxe0"), 0);
  });
}

TEST_F(Ibverbs, TakesListsOfNicsAsNcclDoes) {
  const auto prepare = [](int rank) {
    ::setenv("REGLOO_CARDS", rank == 0 ? "^rxe0" : "=rxe1:1", 1);
  };
  run(2, prepare, [&](const Context& context) {
    expectLargeBroadcastWorks(context);
    EXPECT_GT(VerbsShim::bytesOn("rxe1"), 0);
    EXPECT_EQ(VerbsShim::bytesOn("rxe0"), 0);
  });
}

TEST_F(Ibverbs, ARankWithTwoNicsSplitsItsReadsEvenly) {
  run(
      2, [](int) { ::unsetenv("REGLOO_CARDS"); },
      [&](const Context& context) {
        const auto expectEven = [&](size_t least) {
          const auto first = static_cast<double>(VerbsShim::bytesOn("rxe0"));
          EXPECT_TRUE(context->rank == 0 || first >= static_cast<double>(least) / 2);
          EXPECT_NEAR(first, static_cast<double>(VerbsShim::bytesOn("rxe1")), 150'000);
        };
        expectLargeBroadcastWorks(context);
        EXPECT_EQ(shim_->counts.movedBytes, context->rank == 1 ? kLargeCount * 4 : 0);
        expectEven(kMebibyte);
        Words words(kLargeCount, 1);
        context->allreduce(words.data(), words.size());
        EXPECT_TRUE(words == Words(words.size(), 2));
        expectEven(kMebibyte * 3 / 2);
        expectPutAndGetWork(context, 1000);
      });
}

TEST_F(Ibverbs, KeepsTryingWhileTheNetworkResolvesNoAddress) {
  run(
      2, [&](int rank) { shim_->resolutionTimeouts = rank == 0 ? 10 : 0; },
      [&](const Context& context) {
        expectSumWorks(context);
        EXPECT_EQ(shim_->resolutionTimeouts.exchange(2), 0);
        expectPutAndGetWork(context, 1000);
      });
}

TEST_F(Ibverbs, NicsWithUnequalMtusUseTheSmaller) {
  run(
      2, [](int rank) { ::setenv("REGLOO_CARDS", rank == 0 ? "rxe0" : "rxe1:1", 1); },
      [&](const Context& context) {
        expectSumWorks(context);
        EXPECT_EQ(shim_->counts.pathMtu, 1024);
      });
}

TEST_F(Ibverbs, RelaxesOrderingAndTakesAServiceLevel) {
  run(
      2, [](int) { ::setenv("REGLOO_SERVICE_LEVEL", "3", 1); },
      [&](const Context& context) {
        expectLargeBroadcastWorks(context);
        EXPECT_EQ(shim_->counts.serviceLevel, 3);
        EXPECT_GT(shim_->counts.relaxedRegistrations, 1);
      });
}

TEST_F(Ibverbs, AFailedCompletionNamesThePeerTheStatusAndTheCause) {
  const std::map<ibv_wc_status, std::string> texts{
      {IBV_WC_LOC_ACCESS_ERR, "LOC_ACCESS_ERR \\(8.*no longer registered"},
      {IBV_WC_REM_INV_REQ_ERR, "REM_INV_REQ_ERR \\(9.*MTU"},
      {IBV_WC_RETRY_EXC_ERR, "RETRY_EXC_ERR \\(12.*does not answer"}};
  start(2, [&](int rank) {
    for (const auto& [status, text] : texts) {
      const Context context = connect(rank, 2, "ibverbs");
      shim_->reportsLastReceive = rank == 0;
      shim_->nextStatus = rank == 0 ? status : IBV_WC_SUCCESS;
      const auto useIt = [&] {
        eventually("a barrier fails", [&] { return context->barrier(), false; });
      };
      EXPECT_THAT(errorOf<gloo::IoException>(useIt),
                  testing::ContainsRegex("rank " + std::to_string(1 - rank) + ".*" + text));
    }
  });
}

TEST_F(Ibverbs, AWaitingRankSleeps) {
  run(2, [&](const Context& context) {
    gloo::Work work;
    if (context->rank == 0) {
      work = context->barrierAsync();
      // Once it sleeps, the NIC is polled only by the engine's rare sweeps.
      eventually("the NIC is left alone", [&] {
        const size_t before = shim_->counts.polls;
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        return shim_->counts.polls == before;
      });
      context->send(&context->rank, 1, 1);
      work.wait();
    } else {
      int word = 0;
      context->recv(&word, 1, 0);
      context->barrier();
    }
  });
}

TEST_F(Ibverbs, IsChosenUnaskedBetweenTheRanksThatHaveIt) {
  const auto notices = noticesOf([&] {
    start(3, [&](int rank) {
      shim_->hidesNics = rank == 1;
      const Context context = connect(rank, 3, "auto");
      expectSumWorks(context);
      for (const int other : {(rank + 1) % 3, (rank + 2) % 3}) {
        EXPECT_EQ(context->linkTo(other), rank == 1 || other == 1 ? "tcp" : "ibverbs");
      }
      context->barrier();
    });
  });
  EXPECT_THAT(notices,
              ElementsAre(AllOf(HasSubstr("Using TCP in the place of ibverbs"),
                                HasSubstr("--device /dev/infiniband")),
                          AllOf(HasSubstr("rank 1"), HasSubstr("REGLOO_TRANSPORT=ibverbs"))));
}

TEST_F(Ibverbs, AFabricThatLosesPacketsIsFoundByItsProbe) {
  const auto notices = noticesOf([&] {
    start(2, [&](int rank) {
      shim_->losesPackets = true;
      EXPECT_THAT(errorOf<gloo::IoException>([&] { connect(rank, 2, "ibverbs"); }),
                  AllOf(HasSubstr("no packet gets through rxe0:1 with GID 1"), HasSubstr("4791")));
      const Context context = connect(rank, 2, "auto");
      EXPECT_EQ(context->linkTo(1 - rank), "tcp");
      expectSumWorks(context);
    });
  });
  EXPECT_THAT(notices,
              ElementsAre(AllOf(HasSubstr("Using tcp"), HasSubstr("no packet gets through"))));
}

}  // namespace
}  // namespace regloo::test
