// Jobs across test hosts whose networks are set up in the awkward ways that real ones are.

#include <gmock/gmock.h>

#include "gloo/transport/tcp/device.h"
#include "tests/engine/devices.h"
#include "tests/support/eventually.h"
#include "tests/support/hosts.h"

namespace regloo::test {
namespace {

using gloo::MakeString;
using gloo::transport::tcp::CreateDevice;
using testing::AllOf;
using testing::HasSubstr;
using Prepare = std::function<Device(int host)>;

Device unaided(int /*host*/) {
  return CreateDevice({});
}

class Network : public testing::Test {
 protected:
  void SetUp() override {
    REGLOO_SKIP_WITHOUT_HOSTS();
    hosts_ = std::make_unique<Hosts>(2);
  }

  Device enter(int host, const Prepare& prepare) {
    hosts_->enter(host);
    ::clearenv();
    return prepare(host);
  }

  /// Two ranks on each host.
  void expectAJobWorks(const Prepare& prepare = unaided) {
    runOn(
        4, [&](int rank) { return enter(rank % 2, prepare); },
        [](const Context& context) {
          expectLinks(context, [&](int other) { return other % 2 == context->rank % 2; });
        });
  }

  /// One rank on each host. Both must fail, and one at least must say what is expected.
  void expectStartUpFails(const Prepare& prepare, const testing::Matcher<std::string>& expected,
                          std::chrono::milliseconds timeout = kPatience) {
    const TempDirectory directory;
    const std::vector<std::string> errors = noticesOf([&] {
      Processes ranks(2, [&](int rank) {
        Device device = enter(rank, prepare);
        gloo::rendezvous::FileStore store(directory.path());
        gloo::rendezvous::Context context(rank, 2);
        context.setTimeout(timeout);
        std::cerr << errorOf<gloo::IoException>([&] { context.connectFullMesh(store, device); }) +
                         "\n";
      });
      EXPECT_EQ(ranks.wait(0), 0);
      EXPECT_EQ(ranks.wait(1), 0);
    });
    EXPECT_THAT(MakeString(errors, "\n"), expected);
  }

  /// Adds one nftables rule, in a chain of this kind.
  void addRule(int host, const std::string& chain, const std::string& rule) {
    hosts_->shell(host, "nft 'table ip test { chain only { " + chain + "; " + rule + "; }; }'");
  }

  void admitOnly(int host, const std::string& ports) {
    addRule(host, "type filter hook input priority 0",
            "tcp flags == syn tcp dport != " + ports + " drop");
  }

  std::unique_ptr<Hosts> hosts_;
};

TEST_F(Network, HostNamesThatMapToLoopbackOrToNothing) {
  for (const char* address : {"127.0.1.1", "#"}) {
    for (const int host : {0, 1}) {
      hosts_->setHostsFile(host, MakeString(address, " ", Hosts::name(host), "\n"));
    }
    expectAJobWorks();
    expectAJobWorks([](int host) { return CreateDevice(Hosts::name(host).c_str()); });
  }
}

TEST_F(Network, APeerThatOffersOnlyLoopbackIsNamedWithTheFix) {
  expectStartUpFails([](int) { return CreateDevice("localhost"); },
                     AllOf(HasSubstr("only the loopback address"), HasSubstr("REGLOO_IFNAME"),
                           testing::Not(HasSubstr("Timed out"))));
}

TEST_F(Network, NamesOfDifferentFamiliesAndHostsThatLackOne) {
  REGLOO_SKIP_WITHOUT_IPV6();
  const auto onTheInterface = [](int) {
    ::setenv("GLOO_SOCKET_IFNAME", Hosts::kInterface, 1);
    return CreateDevice({});
  };
  for (const int host : {0, 1}) {
    hosts_->configure(host, MakeString("address add fd77::", host + 1, "/64 dev eth0 nodad"));
    hosts_->setHostsFile(host, "10.77.0.1 host0\nfd77::2 host1\n");
  }
  expectAJobWorks();

  hosts_->configure(0, "address delete 10.77.0.1/16 dev eth0");
  expectAJobWorks();
  expectAJobWorks(onTheInterface);

  hosts_->configure(0, "address add 10.77.0.1/16 dev eth0");
  hosts_->shell(0, "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6");
  expectAJobWorks();
  expectAJobWorks(onTheInterface);
}

TEST_F(Network, ABridgeWithOneAddressEverywhereAndADeadEndThatComesFirst) {
  for (const int host : {0, 1}) {
    // The fixed neighbour makes calls vanish, where a missing one would soon be an error.
    hosts_->configure(
        host, MakeString("link add docker0 up type bridge\naddress add 172.17.0.1/16 dev docker0\n"
                         "link add dead0 up type veth peer name dead1\nlink set dead1 up\n"
                         "address add 10.9.0.",
                         host + 1, "/24 dev dead0\nroute add default dev dead0\n",
                         "neighbour add 10.9.0.", 2 - host, " lladdr 02:00:00:00:00:01 dev dead0"));
    hosts_->setHostsFile(host, MakeString("172.17.0.1 ", Hosts::name(host), "\n"));
  }
  expectAJobWorks();
}

TEST_F(Network, AFirewallThatAdmitsAFewPorts) {
  admitOnly(0, "5000-5001");
  admitOnly(1, "5000-5001");
  const auto within = [](const char* ports) {
    return [=](int) {
      ::setenv("REGLOO_PORTS", ports, 1);
      return CreateDevice({});
    };
  };
  expectAJobWorks(within("5000-5001"));
  expectAJobWorks(within("5000-5001"));  // The first job's connections are still in TIME_WAIT.
  expectStartUpFails(within("5002"),
                     AllOf(testing::ContainsRegex("10.77.0.[12]:5002"), HasSubstr("firewall")),
                     std::chrono::seconds(2));
}

TEST_F(Network, AddressTranslation) {
  for (const int host : {0, 1}) {
    hosts_->configure(host, MakeString("address add 10.", host + 1, ".0.1/32 dev eth0"));
    addRule(host, "type nat hook prerouting priority -100",
            MakeString("tcp dport 6000 dnat to 10.", host + 1, ".0.1:5000; ",
                       "tcp dport 6001 dnat to 10.", host + 1, ".0.1:5001"));
  }
  expectAJobWorks([](int host) {
    ::setenv("REGLOO_PORTS", "5000-5001", 1);
    ::setenv("REGLOO_ADVERTISE", (Hosts::name(host) + ":6000").c_str(), 1);
    return CreateDevice(MakeString("10.", host + 1, ".0.1").c_str());
  });
}

TEST_F(Network, ManyRanksAtOnceWithShortQueuesAndFewPorts) {
  constexpr int kRanks = 64;
  for (const int host : {0, 1}) {
    hosts_->shell(host,
                  "cd /proc/sys/net && echo 8 >core/somaxconn && "
                  "echo 1 >ipv4/tcp_abort_on_overflow && "
                  "echo 40000 40123 >ipv4/ip_local_port_range");
  }
  runOn(
      kRanks, [&](int rank) { return enter(rank % 2, unaided); },
      [](const Context& context) {
        // Every rank dials every other at once.
        std::vector<uint32_t> counts(kRanks, 1);
        context->run(sumOf(counts, gloo::AlgorithmKind::OneShot));
        EXPECT_EQ(counts, std::vector<uint32_t>(kRanks, kRanks));
        for (int other = context->rank % 2; other < kRanks; other += 2) {
          EXPECT_NE(context->linkTo(other), "tcp")
              << "a crowd is no reason to give up shared memory";
        }
      });
}

}  // namespace
}  // namespace regloo::test
