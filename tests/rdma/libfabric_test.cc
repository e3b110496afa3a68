// The shim and libfabric's own settings last for a process, so each test makes processes.

#include <gmock/gmock.h>

#include <csignal>
#include <fstream>
#include <numeric>

#include "common/deadline.h"
#include "gloo/common/utils.h"
#include "gloo/connect.h"
#include "os/host.h"
#include "os/shared_library.h"
#include "tests/rdma/libfabric_shim.h"
#include "tests/support/hosts.h"
#include "tests/support/ranks.h"
#include "tests/support/sanitizer.h"
#include "tests/support/shared_counter.h"
#include "transport/rdma/libfabric/library.h"
#include "transport/rdma/libfabric/rails.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;

void set(const char* name, const std::string& value) {
  ::setenv(name, value.c_str(), /*replace=*/1);
}

void expectAllIn(const std::string& text, const Texts& parts) {
  for (const std::string& part : parts) {
    EXPECT_THAT(text, testing::HasSubstr(part));
  }
}

/// All that `action` prints must be one warning with these parts, or nothing if there are none.
void expectWarning(const Texts& parts, const std::function<void()>& action) {
  testing::internal::CaptureStderr();
  action();
  const std::string printed = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(printed, '\n'), parts.empty() ? 0 : 1) << printed;
  expectAllIn(printed, parts);
}

Texts namesOfRails(const gloo::transport::libfabric::attr& wanted) {
  Texts names;
  for (const auto& rail : libfabric::openRails(wanted, "lo")) {
    names.push_back(rail->name());
  }
  return names;
}

void exchangeWithAll(gloo::Context& context, int count) {
  std::vector<int> in(static_cast<size_t>(context.size) * count);
  std::vector<int> out(in.size());
  std::vector<int> expected(in.size());
  std::iota(in.begin(), in.end(), context.rank * static_cast<int>(in.size()));
  for (int index = 0; index < std::ssize(in); index++) {
    expected[index] = (index / count * context.size + context.rank) * count + index % count;
  }
  context.alltoall(in.data(), out.data(), count);
  EXPECT_TRUE(out == expected);
}

/// A rail and a wire with no link above them, so that they move only when they are told to.
struct BareRail final : rdma::Wire::Owner, rdma::Rail::Events {
  explicit BareRail(const char* provider)
      : rail(std::move(libfabric::openRails({provider}, "lo")[0])), wire(rail->makeWire(*this)) {
    for (rdma::Slot slot = 0; slot < rail->pool().receiveCount(); slot++) {
      rail->post(slot);
    }
  }

  bool send(size_t size) {
    const rdma::Slot slot = rail->pool().take(rdma::Pool::kLarge, 0).value();
    const bool taken = wire->send(slot, size, false);
    if (!taken) {
      rail->pool().giveBack(slot);
    }
    return taken;
  }
  void poll() { rail->poll(*this); }

  void sent(rdma::Slot slot, const std::string& failure) override {
    left += failure.empty() ? 1 : 0;
    if (!failure.empty()) {
      failures.push_back(failure);
      rail->pool().giveBack(slot);
    }
  }
  void received(rdma::Slot /*slot*/, size_t /*size*/) override { arrived++; }
  void tell(std::string_view /*note*/) override {}
  void fail(const std::string& /*cause*/) override {}
  void progress() override {}

  std::unique_ptr<rdma::Rail> rail;
  std::unique_ptr<rdma::Wire> wire;
  Texts failures;
  int left = 0;
  int arrived = 0;
};

// In the test's own process and with no peer, so that a leak can only be ours.
TEST(LibfabricRail, OpensAndClosesWithReceivesPosted) {
  BareRail bare("tcp");
  bare.poll();
  expectAllIn(bare.rail->name(), {"provider tcp", " on lo"});
  EXPECT_EQ(bare.arrived, 0);
}

class Libfabric : public testing::Test {
 protected:
  void onRanks(int size, const std::function<void()>& body) {
    size_ = size;
    Processes ranks(size, [&](int rank) {
      rank_ = rank;
      set("REGLOO_IFNAME", "lo");
      set("REGLOO_SHM", "0");
      body();
    });
    for (int rank = 0; rank < size; rank++) {
      EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
    }
  }

  Context connect(const char* transport = "libfabric") const {
    return gloo::connect({rank_, size_, "file://" + store_.path().string(), transport, 60s});
  }

  /// Every rank must get there, and long before its timeout.
  void expectConnectToFail(const Texts& parts, const char* transport = "libfabric") const {
    const auto start = Clock::now();
    expectAllIn(errorOf<gloo::IoException>([&] { connect(transport); }), parts);
    EXPECT_LT(Clock::now() - start, 30s);
  }

  /// Makes `gloo::connect()` look for EFA, as it does on a host that has the NIC.
  static void presentEfa(const EfaShim& shim) {
    install(shim);
    set("FI_PROVIDER", "efa");
  }

  /// Two hosts between which nothing passes but the devices' own ports.
  void behindFirewall(const std::function<void()>& body) {
    const Hosts hosts(2);
    for (const int host : {0, 1}) {
      hosts.shell(host,
                  "nft 'table inet group { chain input { type filter hook input priority 0; "
                  "tcp sport 5000 accept; tcp dport 5000 accept; iifname eth0 drop; }; }'");
    }
    onRanks(2, [&] {
      hosts.enter(rank_);
      set("REGLOO_IFNAME", Hosts::kInterface);
      set("REGLOO_PORTS", "5000");
      body();
    });
  }

  int rank() const { return rank_; }

 private:
  TempDirectory store_;
  int rank_ = 0;
  int size_ = 0;
};

TEST_F(Libfabric, FindsAProviderInAnyLetterCase) {
  onRanks(3, [&] {
    if (rank() > 0) {
      set("FI_PROVIDER", rank() == 1 ? "TCP" : "Nonesuch,Tcp");
    }
    const Texts names = namesOfRails({rank() == 0 ? "tCp" : ""});
    ASSERT_EQ(names.size(), 1);
    expectAllIn(names[0], {"provider tcp", " on lo"});
  });
}

TEST_F(Libfabric, SaysWhatThereIsInPlaceOfWhatIsMissing) {
  onRanks(1, [] {
    const auto errorFor = [](const gloo::transport::libfabric::attr& wanted) {
      return errorOf<gloo::InvalidOperationException>([&] { namesOfRails(wanted); });
    };
    expectAllIn(errorFor({"nonesuch"}), {"the provider nonesuch", "libfabric.so", "tcp", "shm"});
    expectAllIn(errorFor({"udp;ofi_rxd"}), {"no NIC for the provider udp;ofi_rxd"});
    expectAllIn(errorFor({"tcp", {"lo", "eth99"}}), {"no NIC \"eth99\"", "REGLOO_CARDS", " lo"});
  });
}

TEST_F(Libfabric, TakesEachNicOnceAndFourUnlessTheyAreListed) {
  onRanks(1, [] {
    install({.nics = 6});
    const auto providers = libfabric::survey().providers;
    ASSERT_EQ(providers.size(), 1);
    EXPECT_EQ(providers[0].nics.size(), 6);
    const auto on = [](char nic) { return std::string("provider efa on nic") + nic + "-rdm"; };
    EXPECT_EQ(namesOfRails({}), Texts({on('0'), on('1'), on('2'), on('3')}));
    EXPECT_EQ(libfabric::openRails({}, "lo", {.rank = 2, .ranks = 3})[1]->name(), on('5'));
    set("REGLOO_CARDS", "nic5,nic1-rdm,nic5-rdm,nic0,nic2,nic3");
    EXPECT_EQ(namesOfRails({}), Texts({on('5'), on('1'), on('0'), on('2'), on('3')}));
    set("REGLOO_CARDS", "^=nic0,nic1-rdm,nic2,nic4");
    EXPECT_EQ(namesOfRails({}), Texts({on('3'), on('5')}));
    set("REGLOO_CARDS", "nic");
    EXPECT_EQ(namesOfRails({}).size(), 6);
    set("REGLOO_CARDS", "^nic");
    EXPECT_THAT(errorOf<gloo::Exception>([] { namesOfRails({}); }),
                testing::HasSubstr("no NIC besides \"^nic\" (REGLOO_CARDS)"));
    EXPECT_EQ(namesOfRails({"EFA", {"nic4"}}), Texts({on('4')}));
    EXPECT_EQ(shimState().registeredBytes, 0);
  });
}

TEST_F(Libfabric, RefusesAnAddressThatTheProviderWouldReadPast) {
  onRanks(2, [&] {
    const BareRail bare(rank() == 0 ? "tcp" : "shm");
    const std::string own = bare.wire->address();
    for (const std::string& address :
         {std::string(), std::string(1000, 'x'), std::string("\x0a\0", 2) + own.substr(2)}) {
      expectAllIn(errorOf<gloo::IoException>([&] { bare.wire->connect(address); }),
                  {bare.rail->name(), "not of the same kind"});
    }
  });
}

TEST_F(Libfabric, ObeysEfaOnSeveralRailsAndDoesWithoutOptions) {
  onRanks(3, [&] {
    install({.nics = rank() == 0 ? 3 : 2});
    const Context context = connect();
    for (const int count : {1, 100, 500'000}) {
      exchangeWithAll(*context, count);
    }
    EXPECT_GT(shimState().refusedOptions, 0);
    EXPECT_GT(shimState().reorderedCompletions, 0);
    EXPECT_EQ(shimState().nicsThatSent, 2);
  });
}

TEST_F(Libfabric, AllToAllOn64RanksFitsUnderACapOnRegistrations) {
  REGLOO_SKIP_IF_SANITIZED("64 processes take too long");
  libfabric::survey();  // Starts libfabric once for all.
  onRanks(64, [&] {
    install({.mostRegisteredBytes = 300 << 10});
    const Context context = connect();
    exchangeWithAll(*context, 2048);  // Twice the pool, each way.
    EXPECT_GT(shimState().refusedRegistrations, 0);
    EXPECT_EQ(shimState().registeredBytes, 256 << 10);
    context->barrier();
  });
}

TEST_F(Libfabric, AnAddressVectorThatFailsOnOneRankFailsAll) {
  onRanks(5, [&] {
    install({.addressVectorResult = rank() == 3 ? -EINVAL : 0});
    expectConnectToFail({"on " + gloo::getHostname(), "provider efa on nic0-rdm",
                         "fi_av_open failed with FI_EINVAL (-22", "FI_LOG_LEVEL"});
  });
}

TEST_F(Libfabric, ARankWithNoNicFailsAll) {
  onRanks(5, [&] {
    presentEfa({.nics = rank() == 4 ? 0 : 1});
    expectConnectToFail({"on " + gloo::getHostname(),
                         "fi_getinfo finds no NIC for the provider efa", "regloo doctor"});
  });
}

TEST_F(Libfabric, MemoryThatCannotBePinnedIsExplainedAtSetUp) {
  onRanks(2, [&] {
    install(rank() == 0 ? EfaShim{.eventError = ENOMEM} : EfaShim{.mostRegisteredBytes = 0});
    expectAllIn(errorOf<gloo::IoException>([] { namesOfRails({}); }),
                {"provider efa on nic0-rdm", rank() == 0 ? "FI_ENOMEM (-12" : "fi_mr_reg failed",
                 lockLimit() ? "--ulimit memlock=-1" : "REGLOO_PINNED_MIB"});
  });
}

TEST_F(Libfabric, AFailedCompletionReachesTheCallerWithRankStatusAndCause) {
  const SharedCounter connected;
  onRanks(2, [&] {
    install({});
    const Context context = connect();
    context->barrier();
    connected.add();
    connected.await(2);
    shimState().sendError = rank() == 0 ? 15 : 0;
    // As over TCP, a call that has all it needs may end before the loss is known.
    const auto callTwice = [&] {
      exchangeWithAll(*context, 1);
      exchangeWithAll(*context, 1);
    };
    expectAllIn(errorOf<gloo::IoException>(callTwice),
                {rank() == 0 ? "rank 1" : "rank 0", "provider efa on nic0-rdm",
                 "fi_send failed with FI_EHOSTUNREACH", "EFA status 15, unreachable peer",
                 "a shim's words", "security group"});
  });
}

TEST_F(Libfabric, ARepeatedErrorIsNotChargedToTheSlotsNextUser) {
  onRanks(1, [] {
    install({});
    BareRail bare("efa");
    bare.wire->connect(bare.wire->address());
    shimState().sendError = 4126;
    eventually("a send starts", [&] { return bare.send(1); });
    eventually("it fails", [&] { return bare.poll(), !bare.failures.empty(); });
    shimState().sendError = 0;
    eventually("another starts", [&] { return bare.poll(), bare.send(1); });
    shimState().repeatedErrors = 7;
    eventually("it ends", [&] { return bare.poll(), bare.left + bare.failures.size() == 2; });
    EXPECT_EQ(shimState().repeatedErrors, 0);
    EXPECT_THAT(bare.failures, testing::ElementsAre(testing::HasSubstr("EFA status 4126")));
  });
}

TEST_F(Libfabric, ReceivesThatDeadPeersKeepAreReplaced) {
  onRanks(5, [&] {
    install({.nics = 4, .queueSize = 1024});  // The pools have at most 16 receives.
    Context context = connect();
    for (int deaths = 0; deaths < 3; deaths++) {
      exchangeWithAll(*context, 100'000);
      shimState().strandedReceives += 6;
      exchangeWithAll(*context, 200'000);
      if (context->rank == context->size - 1) {
        ::_exit(HasFailure() ? 1 : 0);
      }
      EXPECT_THROW(context->recv(&deaths, 1, context->size - 1), gloo::IoException);
      context = context->shrink();
    }
    exchangeWithAll(*context, 200'000);
    EXPECT_LT(shimState().registeredBytes, 32 << 20);
  });
}

TEST_F(Libfabric, EfasQueuesShrinkToWhatCanBePinned) {
  onRanks(3, [&] {
    constexpr std::array kLimits{SIZE_MAX, size_t{2} << 20, size_t{512} << 10};
    install({.mostRegisteredBytes = kLimits[rank()], .queueSize = 8192, .bytesForEntry = 9 << 10});
    if (rank() == 2) {
      return expectAllIn(errorOf<gloo::IoException>([] { namesOfRails({}); }),
                         {"fi_endpoint failed with FI_ENOMEM", "737280 more bytes"});
    }
    const BareRail bare("efa");
    EXPECT_LT(shimState().registeredBytes, 32 << 20);
  });
}

TEST_F(Libfabric, AnOldReleaseServesEfaOnlyOnRequest) {
  onRanks(2, [&] {
    presentEfa({});
    libfabric::library().loadedVersion = libfabric::library().interfaceVersion = FI_VERSION(1, 17);
    expectWarning({"Using TCP", "needs libfabric 1.18", "is 1.17", "LD_LIBRARY_PATH"},
                  [&] { EXPECT_EQ(connect("auto")->linkTo(1 - rank()), "tcp"); });
    const Context asked = connect();
    exchangeWithAll(*asked, 1);
    EXPECT_EQ(asked->linkTo(1 - rank()), "libfabric");
  });
}

TEST_F(Libfabric, AnAbsentProviderGivesWayToTcpWithOneWarning) {
  onRanks(2, [&] {
    set("FI_PROVIDER", "efa");
    expectWarning({"Using TCP in the place of libfabric", "provider efa", "REGLOO_TRANSPORT"}, [&] {
      for (const Context& context : {connect("auto"), connect("auto")}) {
        exchangeWithAll(*context, 1);
        EXPECT_EQ(context->linkTo(1 - rank()), "tcp");
      }
    });
    set("REGLOO_TRANSPORT", "libfabric");
    expectConnectToFail({"no NIC for the provider efa", "FI_PROVIDER=efa hides"}, "");
  });
}

TEST_F(Libfabric, AJobOnOneHostDoesNotLookForEfa) {
  onRanks(2, [&] {
    presentEfa({});
    ::unsetenv("REGLOO_SHM");
    set("RANK", std::to_string(rank()));
    set("WORLD_SIZE", "2");
    set("LOCAL_WORLD_SIZE", "2");
    const Context context = connect("auto");
    exchangeWithAll(*context, 1);
    EXPECT_EQ(shimState().registeredBytes, 0);
  });
}

TEST_F(Libfabric, AVendorsCopyGivesWayOnlyToTheUsersOrOneThatIsLoaded) {
  if (SharedLibrary::isLoaded("libfabric.so.1")) {
    GTEST_SKIP() << "an earlier test of this process has loaded libfabric";
  }
  onRanks(1, [] {
    const TempDirectory vendor;
    const std::string file = vendor.path() / "libfabric.so.1";
    const auto choice = [&] { return libfabric::chooseFile({"/absent", vendor.path()}); };
    ::unsetenv("LD_LIBRARY_PATH");
    EXPECT_EQ(choice(), "libfabric.so.1");
    std::ofstream(file).put('x');
    EXPECT_EQ(choice(), file);
    set("LD_LIBRARY_PATH", "/absent:" + vendor.path().string());
    EXPECT_EQ(choice(), "libfabric.so.1");
    ::unsetenv("LD_LIBRARY_PATH");
    libfabric::library();
    EXPECT_EQ(choice(), "libfabric.so.1");
  });
}

TEST_F(Libfabric, EfaIsUsedBetweenTheRanksThatHaveIt) {
  onRanks(4, [&] {
    const auto hasEfa = [](int rank) { return rank % 2 == 0; };
    presentEfa({.nics = hasEfa(rank()) ? 1 : 0});
    // Of the ranks that have it, the first speaks for all.
    expectWarning(rank() == 2 ? Texts() : Texts{"Using TCP in the place of libfabric"}, [&] {
      const Context context = connect("auto");
      exchangeWithAll(*context, 50'000);
      for (const int step : {1, 2, 3}) {
        const int other = (rank() + step) % 4;
        EXPECT_EQ(context->linkTo(other), hasEfa(rank()) && hasEfa(other) ? "libfabric" : "tcp");
      }
      context->barrier();
    });
  });
}

TEST_F(Libfabric, AFirewallFailsTheProbeWithAdvice) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  behindFirewall([&] {
    set("FI_PROVIDER", "tcp");
    expectConnectToFail({"no packet gets through provider tcp", "FI_TCP_PORT_LOW_RANGE"});
  });
}

TEST_F(Libfabric, ASecurityGroupMakesEfaGiveWayToTcp) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  behindFirewall([&] {
    presentEfa({.interface = Hosts::kInterface});
    // It is the caller who falls back.
    const Texts warning{"no packet gets through provider efa", "security group"};
    expectWarning(rank() == 1 ? warning : Texts(), [&] {
      const Context context = connect("auto");
      exchangeWithAll(*context, 1);
      EXPECT_EQ(context->linkTo(1 - rank()), "tcp");
    });
  });
}

// A socket that is closed with unread bytes discards those that it has yet to send.
TEST_F(Libfabric, APacketThatHasLeftOutlivesItsSender) {
  onRanks(1, [] {
    set("FI_PROVIDER", "net,tcp");  // In 1.17, the tcp of later releases is called net.
    std::optional<BareRail> leaver(std::in_place, "");
    BareRail stayer("");
    leaver->wire->connect(stayer.wire->address());
    stayer.wire->connect(leaver->wire->address());
    for (BareRail* const sender : {&*leaver, &stayer}) {
      eventually("it connects", [&] { return leaver->poll(), stayer.poll(), sender->send(1); });
    }
    eventually("both packets arrive", [&] {
      return leaver->poll(), stayer.poll(), leaver->arrived + stayer.arrived + leaver->left == 3;
    });

    for (int packet = 0; packet < 8; packet++) {
      leaver->send(leaver->rail->pool().packetBytes());
      leaver->poll();
    }
    const int left = leaver->left;
    EXPECT_GT(left, 1);
    EXPECT_TRUE(stayer.send(1));
    leaver.reset();
    eventually("they arrive", [&] { return stayer.poll(), stayer.arrived >= left; });
  });
}

/// Runs `body` in a process that has not loaded libfabric yet.
void inNewProgram(const std::function<void()>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((body(), ::_exit(testing::Test::HasFailure() ? 1 : 0)), testing::ExitedWithCode(0),
              "");
}

TEST_F(Libfabric, LeavesSignalsAndTheUsersSettingsAlone) {
  inNewProgram([] {
    const auto handlers = [] {
      std::vector<sighandler_t> all;
      for (int number = 1; number < SIGSYS; number++) {
        struct sigaction action {};
        ::sigaction(number, nullptr, &action);
        all.push_back(action.sa_handler);
      }
      return all;
    };
    const auto before = handlers();
    set("FI_EFA_USE_HUGE_PAGE", "1");
    set("FI_PROVIDER", "efa,tcp");
    const auto rails = libfabric::openRails({}, "lo");
    EXPECT_TRUE(handlers() == before);
    EXPECT_STREQ(std::getenv("FI_EFA_USE_HUGE_PAGE"), "1");
    EXPECT_STREQ(std::getenv("FI_EFA_FORK_SAFE"), nullptr);
  });
}

TEST_F(Libfabric, MakesEfaSafeToFork) {
  inNewProgram([] {
    set("FI_PROVIDER", "EFA");
    libfabric::survey();
    EXPECT_STREQ(std::getenv("FI_EFA_USE_HUGE_PAGE"), "0");
    EXPECT_STREQ(std::getenv("FI_EFA_FORK_SAFE"), "1");
  });
}

TEST_F(Libfabric, MakesAReleaseBefore113SafeToFork) {
  inNewProgram([] {
    libfabric::library().loadedVersion = FI_VERSION(1, 11);
    libfabric::survey();
    EXPECT_STREQ(std::getenv("RDMAV_FORK_SAFE"), "1");
  });
}

}  // namespace
}  // namespace regloo::test
