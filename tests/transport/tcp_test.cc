// One TCP transport at a time: where it listens, what it publishes, and how it words a failure.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <netinet/in.h>

#include <random>

#include "os/descriptor.h"
#include "tests/support/eventually.h"
#include "tests/support/flow.h"
#include "tests/support/hosts.h"
#include "tests/support/ranks.h"
#include "transport/shm/transport.h"
#include "transport/tcp/candidates.h"
#include "transport/tcp/transport.h"

namespace regloo::test {
namespace {

using gloo::transport::Congested;
using gloo::transport::Unreachable;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

tcp::Attr wanted(const std::string& hostname, const std::string& interface = "",
                 int family = AF_UNSPEC) {
  tcp::Attr attr;
  attr.hostname = hostname;
  attr.iface = interface;
  attr.ai_family = family;
  return attr;
}

SocketAddress at(const std::string& ip, uint16_t port) {
  SocketAddress address = resolve(ip).addresses.at(0);
  address.port = port;
  return address;
}

std::unique_ptr<Transport> listenAt(const tcp::Attr& attr = {}) {
  auto transport = tcp::makeTransport(tcp::chooseAddress(attr));
  transport->setScope(Transport::Scope::Network);
  return transport;
}

SocketAddresses published(const Transport& transport) {
  return tcp::decodeCandidates(transport.address()).value_or(SocketAddresses());
}

Texts offers(const tcp::Attr& attr = {}) {
  Texts hosts;
  for (const SocketAddress& address : published(*listenAt(attr))) {
    hosts.push_back(address.host());
  }
  return hosts;
}

std::string refusal(const tcp::Attr& attr) {
  return errorOf<gloo::EnforceNotMet>([&] { tcp::chooseAddress(attr); });
}

/// Dials, and reads until that fails.
void dialInVain(Transport& transport, const SocketAddress& address) {
  const auto link = transport.dial(tcp::encodeCandidates({address}));
  eventually("the call fails", [&] { return link->peek(1).size > 0; });
}

TEST(TcpCandidates, ComeBackAsTheyWereAndMalformedOnesNotAtAll) {
  const SocketAddresses all{at("192.0.2.1", 65535), at("fd00::1", 80), at("127.0.0.1", 80)};
  const std::vector<char> bytes = tcp::encodeCandidates(all);
  EXPECT_EQ(bytes.size(), 7 + 19 + 5);
  EXPECT_EQ(tcp::decodeCandidates(bytes), all);
  for (size_t size = 0; size < bytes.size(); size++) {
    EXPECT_EQ(tcp::decodeCandidates({bytes.data(), size}).has_value(), size == 7 || size == 26);
  }
  EXPECT_FALSE(tcp::decodeCandidates(tcp::encodeCandidates({at("192.0.2.1", 0)})));
  EXPECT_FALSE(tcp::decodeCandidates(tcp::encodeCandidates({at("::", 80)})));
  std::minstd_rand random;
  for (int round = 0; round < 10000; round++) {
    std::vector<char> changed = bytes;
    changed[random() % changed.size()] = static_cast<char>(random() % 6);
    if (const auto decoded = tcp::decodeCandidates(changed)) {
      ASSERT_EQ(tcp::decodeCandidates(tcp::encodeCandidates(*decoded)), decoded);
    }
  }
}

TEST(TcpCandidates, TooManyLoseTheLastButNoFamilyAndNotLoopback) {
  SocketAddresses all;
  for (int host = 1; host < 30; host++) {
    all.push_back(at("192.0.2." + std::to_string(host), 80));
  }
  all.insert(all.end(), {at("fd00::1", 80), at("fd00::2", 80), at("127.0.0.1", 80)});
  SocketAddresses expected(all.begin(), all.begin() + 11);
  expected.insert(expected.end(), {at("fd00::1", 80), at("127.0.0.1", 80)});
  EXPECT_EQ(tcp::decodeCandidates(tcp::encodeCandidates(all)), expected);
}

TEST(TcpAddress, FillsInWhatItChose) {
  const tcp::Attr chosen = tcp::completed(wanted("", "lo", AF_INET));
  EXPECT_EQ(SocketAddress::from(reinterpret_cast<const sockaddr*>(&chosen.ai_addr)).host(),
            "127.0.0.1");
  EXPECT_EQ(chosen.ai_addrlen, sizeof(sockaddr_in));
  EXPECT_EQ(chosen.ai_family, AF_INET);
  EXPECT_EQ(chosen.ai_socktype, SOCK_STREAM);
  EXPECT_EQ(tcp::chooseAddress("127.0.0.1").interface, "lo");
}

TEST(TcpAddress, ErrorsSayWhatIsAllowed) {
  EXPECT_THAT(refusal(wanted("", "absent0")),
              AllOf(HasSubstr("\"absent0\""), HasSubstr("Choose one of"), HasSubstr("lo")));
  EXPECT_THAT(refusal(wanted("127.0.0.1", "", AF_UNIX)), HasSubstr("AF_INET6"));
  EXPECT_THAT(refusal(wanted("127.0.0.1", "", AF_INET6)), HasSubstr("not of the family"));
}

/// On a test host the interfaces and names are known, and nothing can leave.
class TcpOnAHost : public testing::Test {
 protected:
  void SetUp() override {
    REGLOO_SKIP_WITHOUT_HOSTS();
    hosts_ = std::make_unique<Hosts>(2);
  }

  void run(const std::function<void()>& body) {
    Processes child(1, [&](int) {
      hosts_->enter(0);
      ::clearenv();
      body();
    });
    EXPECT_EQ(child.wait(0), 0);
  }

  void addInterface(const std::string& name, const std::string& address) {
    hosts_->configure(0, "link add " + name + " up type veth peer name " + name + "end\nlink set " +
                             name + "end up\naddress add " + address + " dev " + name + "\n");
  }

  std::unique_ptr<Hosts> hosts_;
};

TEST_F(TcpOnAHost, TheCodeComesBeforeTheSettings) {
  addInterface("eth1", "10.1.0.1/24");
  run([] {
    ::setenv("GLOO_SOCKET_IFNAME", "absent0, eth1,eth0", 1);
    EXPECT_THAT(offers(), ElementsAre("10.1.0.1", "10.77.0.1", "127.0.0.1"));
    ::setenv("REGLOO_IFNAME", "eth1", 1);
    EXPECT_THAT(offers(), ElementsAre("10.1.0.1", "127.0.0.1"));
    EXPECT_THAT(offers("host0"), ElementsAre("10.1.0.1", "127.0.0.1"));
    EXPECT_THAT(offers("localhost"), ElementsAre("127.0.0.1"));
    EXPECT_THAT(offers("0.0.0.0"), ElementsAre("10.77.0.1", "10.1.0.1", "127.0.0.1"));
    EXPECT_THAT(offers(wanted("localhost", "eth0")), ElementsAre("10.77.0.1", "127.0.0.1"));
    ::setenv("REGLOO_FAMILY", "ipv6", 1);
    EXPECT_THAT(offers("127.0.0.1"), ElementsAre("127.0.0.1"));
    EXPECT_THAT(offers(wanted("", "", AF_INET)), ElementsAre("10.1.0.1", "127.0.0.1"));
  });
}

TEST_F(TcpOnAHost, InterfacesAreListedAsForNccl) {
  addInterface("eth10", "10.1.0.1/24");
  addInterface("docker0", "172.17.0.1/16");
  run([] {
    const auto offersUnder = [](const char* list) {
      ::setenv("GLOO_SOCKET_IFNAME", list, 1);
      return offers();
    };
    for (const char* list : {"eth", "=eth0,eth10", "^lo,docker", "^docker0,^lo", "^=docker0,eth"}) {
      EXPECT_THAT(offersUnder(list), ElementsAre("10.77.0.1", "10.1.0.1", "127.0.0.1")) << list;
    }
    EXPECT_THAT(offersUnder("eth1,eth0"), ElementsAre("10.77.0.1", "127.0.0.1"));
    EXPECT_THAT(offersUnder("^eth,docker"), ElementsAre("127.0.0.1"));
    for (const std::string list :
         {"=eth", "^", "eth0,^lo", "eth0,ib*", "eth0;eth10", "^lo,eth,docker"}) {
      ::setenv("GLOO_SOCKET_IFNAME", list.c_str(), 1);
      EXPECT_THAT(refusal({}), AllOf(HasSubstr("GLOO_SOCKET_IFNAME"), HasSubstr('"' + list + '"')));
    }
  });
}

TEST_F(TcpOnAHost, ThePortOfTheStoreIsLeftFree) {
  hosts_->shell(0, "echo 40000 40003 >/proc/sys/net/ipv4/ip_local_port_range");
  run([] {
    for (const tcp::PortRange range : {tcp::PortRange{}, tcp::PortRange{40000, 40003}}) {
      for (int spared = 40000; spared <= 40003; spared++) {
        tcp::Placement placement = tcp::chooseAddress("127.0.0.1");
        placement.ports = range;
        placement.storePorts = {spared};
        const std::array transports{tcp::makeTransport(placement), tcp::makeTransport(placement),
                                    tcp::makeTransport(placement)};
        for (const auto& transport : transports) {
          EXPECT_NE(published(*transport).front().port, spared);
        }
      }
    }
  });
}

TEST_F(TcpOnAHost, TheNameComesFirstThenTheDefaultRouteAndBridgesLast) {
  hosts_->configure(0, "link add docker0 up type bridge\naddress add 172.17.0.1/16 dev docker0\n");
  addInterface("plain", "10.1.0.1/24");
  addInterface("routed", "10.2.0.1/24");
  addInterface("named", "10.3.0.1/24");
  addInterface("automatic", "169.254.7.1/24");
  addInterface("off", "10.4.0.1/24");
  hosts_->configure(0,
                    "route add default via 10.2.0.2\nlink set off down\n"
                    "link set plainend master docker0\n");
  hosts_->setHostsFile(0, "127.0.1.1 host0\n10.3.0.1 host0\n");
  run([] {
    EXPECT_THAT(offers(), ElementsAre("10.3.0.1", "10.2.0.1", "10.77.0.1", "10.1.0.1", "172.17.0.1",
                                      "169.254.7.1", "127.0.0.1"));
  });
}

TEST_F(TcpOnAHost, ANameServerThatNeverAnswersIsNotWaitedFor) {
  addInterface("eth1", "10.1.0.1/24");
  hosts_->setHostsFile(0, "");
  run([] {
    const Descriptor silent(::socket(AF_INET, SOCK_DGRAM, 0), "socket");
    auto server = at("127.0.0.1", 53).native();
    ASSERT_EQ(::bind(silent.get(), server.get(), server.size), 0);
    ::setenv("RES_OPTIONS", "timeout:30 attempts:5", 1);
    ::alarm(kPatience.count());
    EXPECT_THAT(offers(), ElementsAre("10.77.0.1", "10.1.0.1", "127.0.0.1"));
  });
}

TEST_F(TcpOnAHost, OnePortServesBothFamiliesAndOnlyWhatWasAskedFor) {
  REGLOO_SKIP_WITHOUT_IPV6();
  hosts_->configure(0,
                    "address add fd77::1/64 dev eth0 nodad\n"
                    "address add fe80::77/64 dev eth0 nodad\n");
  run([] {
    const auto near = listenAt("127.0.0.1");
    const auto expectServes = [&](const tcp::Attr& attr, const Texts& served) {
      Texts offered = offers(attr);
      if (served.back() != "127.0.0.1") {  // That has a port of its own.
        EXPECT_EQ(offered.back(), "127.0.0.1");
        offered.pop_back();
      }
      EXPECT_EQ(offered, served);
      const auto far = listenAt(attr);
      EXPECT_EQ(::fcntl(far->descriptor(), F_GETFD), FD_CLOEXEC);
      for (const std::string host : {"10.77.0.1", "fd77::1", "127.0.0.1"}) {
        const SocketAddress address = at(host, published(*far).front().port);
        if (std::ranges::count(served, host) > 0) {
          const auto link = near->dial(tcp::encodeCandidates({address}));
          pollfd listener{far->descriptor(), POLLIN, 0};
          EXPECT_EQ(::poll(&listener, 1, std::chrono::milliseconds(kPatience).count()), 1);
          Flow(link.get(), acceptOne(*far).get()).transfer(1);
        } else if (address != published(*near).front()) {
          EXPECT_THAT(errorOf<gloo::IoException>([&] { dialInVain(*near, address); }),
                      HasSubstr(address.text() + ": Connection refused"));
        }
      }
    };
    // Away from the ports that the kernel picks, where a call could connect to itself.
    ::setenv("REGLOO_PORTS", "5000", 1);
    expectServes({}, {"10.77.0.1", "fd77::1", "127.0.0.1"});
    expectServes(wanted("", "eth0"), {"10.77.0.1", "fd77::1"});
    expectServes("10.77.0.1", {"10.77.0.1"});
    expectServes(wanted("", "eth0", AF_INET6), {"fd77::1"});
    ::setenv("REGLOO_FAMILY", "ipv4", 1);
    expectServes({}, {"10.77.0.1", "127.0.0.1"});
    ::setenv("REGLOO_FAMILY", "IPv6", 1);
    EXPECT_THAT(offers(), ElementsAre("fd77::1", "::1"));
  });
}

TEST_F(TcpOnAHost, ANameThatLeadsElsewhereOrNowhereIsRefused) {
  run([] {
    EXPECT_THAT(refusal("host1"),
                AllOf(HasSubstr("\"host1\""), HasSubstr("host0"), HasSubstr(Hosts::address(1))));
    EXPECT_THAT(refusal("nowhere"), HasSubstr("\"nowhere\" cannot be resolved"));
  });
}

TEST_F(TcpOnAHost, LoopbackIsFirstWithinAHostAndUnusedBeyond) {
  run([] {
    const auto transport = listenAt();
    const auto labels = [&](const SocketAddresses& candidates, bool sameHost) {
      Texts found;
      for (const auto& route : transport->routes(tcp::encodeCandidates(candidates), sameHost)) {
        found.push_back(route.label);
      }
      return found;
    };
    const SocketAddresses all{at("fd77::2", 80), at("10.77.0.1", 80), at("127.0.0.1", 80)};
    EXPECT_THAT(labels(all, true), ElementsAre("127.0.0.1:80", "[fd77::2]:80", "10.77.0.1:80"));
    EXPECT_THAT(labels(all, false), ElementsAre("[fd77::2]:80"));
    EXPECT_THAT(errorOf<gloo::IoException>([&] { labels({all.back()}, false); }),
                AllOf(HasSubstr("only the loopback"), HasSubstr("REGLOO_IFNAME")));
  });
}

TEST_F(TcpOnAHost, EachDeviceTakesOnePortOfTheRange) {
  run([] {
    ::setenv("REGLOO_PORTS", "5000-5002", 1);
    ::setenv("REGLOO_ADVERTISE", "[fd00::9]:6000", 1);
    const std::array transports{listenAt(), listenAt(), listenAt()};
    std::vector<int> ports;
    for (const auto& transport : transports) {
      ports.push_back(published(*transport).at(1).port);
      EXPECT_EQ(published(*transport).front(), at("fd00::9", ports.back() + 1000));
    }
    EXPECT_THAT(ports, testing::UnorderedElementsAre(5000, 5001, 5002));
    EXPECT_THAT(errorOf<gloo::IoException>([] { listenAt(); }),
                AllOf(HasSubstr("5000 to 5002 is taken"), HasSubstr("REGLOO_PORTS")));
    ::unsetenv("REGLOO_PORTS");
    ::setenv("REGLOO_ADVERTISE", "host1:7000", 1);
    EXPECT_THAT(published(*listenAt("10.77.0.1")),
                ElementsAre(at("10.77.0.2", 7000), at("10.77.0.1", 7000), testing::_));
    ::setenv("REGLOO_ADVERTISE", "fd00::9", 1);
    EXPECT_THAT(offers("10.77.0.1"), ElementsAre("fd00::9", "10.77.0.1", "127.0.0.1"));
  });
}

TEST_F(TcpOnAHost, BadSettingsAreNamed) {
  run([] {
    const auto expectRejected = [](const char* name, const Texts& values) {
      for (const std::string& value : values) {
        ::setenv(name, value.c_str(), 1);
        EXPECT_THAT(refusal({}), AllOf(HasSubstr(name), HasSubstr("\"" + value + "\"")));
      }
      ::unsetenv(name);
    };
    expectRejected("REGLOO_FAMILY", {"ipx"});
    expectRejected("REGLOO_PORTS", {"0", "-5", "5-", "9-8", "1-65536", "1-2-3", "http"});
    ::setenv("REGLOO_PORTS", "5000-5010", 1);
    expectRejected("REGLOO_ADVERTISE",
                   {":80", "host1:", "host1:x", "host1:65530", "0.0.0.0", "[]", "nowhere"});
  });
}

TEST_F(TcpOnAHost, ADeadPortIsToldFromAMissingRoute) {
  hosts_->shell(0, "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6 || true");
  run([] {
    const auto transport = listenAt();
    EXPECT_THROW(dialInVain(*transport, at("10.99.0.1", 80)), Unreachable);
    EXPECT_THROW(dialInVain(*transport, at("fd77::2", 80)), Unreachable);
    EXPECT_THROW(dialInVain(*transport, at("::1", 80)), Unreachable);
    EXPECT_THROW(dialInVain(*transport, at("10.77.0.2", 80)), gloo::transport::Reset);
  });
}

TEST_F(TcpOnAHost, ALimitThatIsHitIsCongestionAndIsNamed) {
  hosts_->shell(0,
                "echo 2 >/proc/sys/net/core/somaxconn\n"
                "echo 40000 40003 >/proc/sys/net/ipv4/ip_local_port_range");
  run([] {
    const auto dialOften = [](Transport& transport) {
      std::array<std::unique_ptr<Link>, 10> links;
      std::ranges::generate(links, [&] { return transport.dial(transport.address()); });
    };
    EXPECT_THAT(errorOf<Congested>([&] { dialOften(*shm::makeTransport()); }),
                HasSubstr("somaxconn"));
    ::setenv("REGLOO_PORTS", "5000-5001", 1);
    const auto near = listenAt();
    auto far = listenAt();
    {
      const auto link = near->dial(far->address());
      Flow flow(link.get(), nullptr);
      eventually("the link takes a byte", [&] { return flow.offer(1, 0) == 1; });
      pollfd listener{far->descriptor(), POLLIN, 0};
      ::poll(&listener, 1, -1);
      far.reset();
      EXPECT_THAT(
          errorOf<Congested>([&] { eventually("a reset", [&] { return link->peek(1).size; }); }),
          HasSubstr("somaxconn"));
    }
    EXPECT_THAT(errorOf<Congested>([&] { dialOften(*near); }), HasSubstr("ip_local_port_range"));
  });
}

}  // namespace
}  // namespace regloo::test
