// Which link two ranks get, on one host and on several.

#include <gmock/gmock.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "gloo/transport/tcp/device.h"
#include "tests/engine/devices.h"
#include "tests/support/hosts.h"
#include "tests/support/shared_counter.h"
#include "transport/tcp/transport.h"

namespace regloo::test {
namespace {

using gloo::AlgorithmKind;
using gloo::IoException;
using gloo::transport::tcp::CreateDevice;
using testing::AllOf;
using testing::HasSubstr;

void expectOnlyShm(const Context& context) {
  expectLinks(context, [](int) { return true; });
}

void expectOnlyTcp(const Context& context) {
  expectLinks(context, [](int) { return false; });
}

// Shared memory counts as a file.
void denySharedMemory() {
  const rlimit limit{16384, 16384};
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
}

TEST(LinkChoice, APlainTcpDeviceUsesSharedMemoryInSilence) {
  const auto prepare = [](int) { return CreateDevice("127.0.0.1"); };
  EXPECT_THAT(noticesOf([&] { runOn(3, prepare, expectOnlyShm); }), testing::IsEmpty());
}

TEST(LinkChoice, ASettingTurnsSharedMemoryOff) {
  const auto prepare = [](int) {
    ::setenv("REGLOO_SHM", "0", 1);
    return CreateDevice("127.0.0.1");
  };
  EXPECT_THAT(noticesOf([&] { runOn(3, prepare, expectOnlyTcp); }), testing::IsEmpty());
}

TEST(LinkChoice, TcpWorksOverIPv6) {
  try {
    tcp::chooseAddress("::1");
  } catch (const gloo::EnforceNotMet& error) {
    GTEST_SKIP() << error.what();
  }
  const auto prepare = [](int) {
    ::setenv("REGLOO_TRANSPORT", "tcp", 1);
    return CreateDevice("::1");
  };
  runOn(3, prepare, [](const Context& context) {
    EXPECT_THAT(context->getDevice()->str(), HasSubstr("[::1]"));
    expectOnlyTcp(context);
  });
}

TEST(LinkChoice, RanksWithoutSharedMemoryFallBackWithOneNoticeEach) {
  for (const int denied : {1, 3}) {
    const auto prepare = [&](int rank) {
      if (rank < denied) {
        denySharedMemory();
      }
      CreateDevice("127.0.0.1");  // A second device must not repeat the notice.
      return CreateDevice("127.0.0.1");
    };
    const auto body = [&](const Context& context) {
      expectLinks(context, [&](int other) { return std::min(other, context->rank) >= denied; });
    };
    EXPECT_THAT(noticesOf([&] { runOn(3, prepare, body); }),
                AllOf(testing::SizeIs(denied), testing::Each(HasSubstr("REGLOO_SHM=0"))));
  }
}

TEST(LinkChoice, MemoryThatRunsOutLaterFallsBackToo) {
  const auto prepare = [](int) {
    Device device = CreateDevice("127.0.0.1");
    denySharedMemory();
    return device;
  };
  // Only a rank whose own call was answered has anything to report.
  EXPECT_THAT(noticesOf([&] { runOn(4, prepare, expectOnlyTcp); }),
              AllOf(testing::SizeIs(AllOf(testing::Ge(1), testing::Le(4))),
                    testing::Each(HasSubstr("Using tcp"))));
}

TEST(LinkChoice, KilledRanksLeaveNothingInATinyDevShm) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(1);
  Processes container(1, [&](int) {
    hosts.enter(0);
    ASSERT_EQ(::mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=1m"), 0);
    for (int run = 0; run < 20; run++) {
      const TempDirectory directory;
      const SharedCounter working;
      const Processes killedInTheEnd(2, [&](int rank) {
        const Context context = connectOn(CreateDevice("127.0.0.1"), directory, rank, 2);
        expectOnlyShm(context);
        expectSumWorks(context, 500000);
        working.add(testing::Test::HasFailure() ? 0 : 1);
        ::pause();
      });
      working.await(2);
    }
    EXPECT_TRUE(std::filesystem::is_empty("/dev/shm"));
    const std::filesystem::space_info space = std::filesystem::space("/dev/shm");
    EXPECT_EQ(space.free, space.capacity);
  });
  EXPECT_EQ(container.wait(0), 0);
}

void expectHierarchicalCollectivesWork(const Context& context, size_t count) {
  using enum gloo::CollectiveKind;
  const int rank = context->rank;
  const size_t whole = count * context->size;
  const std::vector<uint32_t> terms = termsOf(rank, whole);
  const std::vector<uint32_t> totals = totalsOf(context->size, whole);
  const auto blockOf = [&](const std::vector<uint32_t>& all) {
    return std::vector(all.data() + rank * count, all.data() + (rank + 1) * count);
  };
  for (int root = 0; root < context->size; root++) {
    const auto expect = [&](gloo::CollectiveKind kind, const std::vector<uint32_t>& input,
                            size_t elements, const std::vector<uint32_t>& expected) {
      std::vector<uint32_t> output(expected.size());
      gloo::Call call = sumOf(output, AlgorithmKind::Hierarchical);
      call.collective = kind;
      call.input = input.data();
      call.count = elements;
      call.root = root;
      context->run(call);
      EXPECT_TRUE(output == expected) << toString(kind) << " of " << elements << ", root " << root;
    };
    const std::vector<uint32_t> onRoot = rank == root ? totals : std::vector<uint32_t>();
    expect(Reduce, terms, whole, onRoot);
    expect(Broadcast, onRoot, whole, totals);
    expect(Gather, blockOf(totals), count, onRoot);
    expect(Scatter, onRoot, count, blockOf(totals));
    if (root == 0) {
      expect(Allreduce, terms, whole, totals);
      expect(ReduceScatter, terms, count, blockOf(totals));
      expect(Allgather, blockOf(totals), count, totals);
      expect(Barrier, {}, 0, {});
    }
  }
}

void checkPlacement(const std::vector<int>& hostOfRank) {
  const Hosts hosts(3);
  const auto prepare = [&](int rank) {
    hosts.enter(hostOfRank[rank]);
    return CreateDevice({});
  };
  runOn(static_cast<int>(hostOfRank.size()), prepare, [&](const Context& context) {
    expectLinks(context, [&](int other) { return hostOfRank[other] == hostOfRank[context->rank]; });
    for (const size_t count : {1, 30011}) {
      expectHierarchicalCollectivesWork(context, count);
      for (const AlgorithmKind algorithm : algorithmsFor(gloo::CollectiveKind::Allreduce)) {
        expectSumWorks(context, count, algorithm);
      }
    }
  });
}

TEST(SeveralHosts, UnequalNumbersOfRanks) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  checkPlacement({0, 0, 0, 1, 2, 2});
}

TEST(SeveralHosts, RoundRobinPlacement) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  checkPlacement({0, 1, 2, 0, 1, 2});
}

TEST(SeveralHosts, AHostThatIsCutOffIsNamed) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(2);
  const TempDirectory directory;
  const SharedCounter stage;
  Processes ranks(2, [&](int rank) {
    hosts.enter(rank);
    const Context context = connectOn(CreateDevice({}), directory, rank, 2);
    stage.add();
    stage.await(3);
    context->setTimeout(std::chrono::milliseconds(200));
    EXPECT_THAT(errorOf<IoException>([&] { context->barrier(); }),
                HasSubstr(gloo::MakeString("rank ", 1 - rank, " (host", 1 - rank, ")")));
  });
  stage.await(2);
  hosts.configure(1, "link set eth0 down");
  stage.add();
  EXPECT_EQ(ranks.wait(0), 0);
  EXPECT_EQ(ranks.wait(1), 0);
}

}  // namespace
}  // namespace regloo::test
