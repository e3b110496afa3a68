#include <gmock/gmock.h>

#include "tests/support/hosts.h"
#include "tests/support/ranks.h"
#include "transport/tcp/address.h"

namespace regloo::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

tcp::Attr wanted(const std::string& hostname, const std::string& interface = "",
                 int family = AF_UNSPEC) {
  tcp::Attr attr;
  attr.hostname = hostname;
  attr.iface = interface;
  attr.ai_family = family;
  return attr;
}

std::string choice(const tcp::Attr& attr) {
  return tcp::addressText(tcp::chooseAddress(attr));
}

std::string refusal(const tcp::Attr& attr) {
  return errorOf<gloo::EnforceNotMet>([&] { tcp::chooseAddress(attr); });
}

TEST(TcpAddress, FillsInWhatItChose) {
  const tcp::Attr chosen = tcp::chooseAddress(wanted("", "lo", AF_INET));
  EXPECT_EQ(tcp::addressText(chosen), "127.0.0.1");
  EXPECT_EQ(tcp::interfaceOf(chosen), "lo");
  EXPECT_EQ(chosen.ai_family, AF_INET);
  EXPECT_EQ(chosen.ai_socktype, SOCK_STREAM);
}

TEST(TcpAddress, ErrorsSayWhatIsAllowed) {
  EXPECT_THAT(refusal(wanted("", "absent0")),
              AllOf(HasSubstr("\"absent0\""), HasSubstr("Choose one of"), HasSubstr("lo")));
  EXPECT_THAT(refusal(wanted("127.0.0.1", "", AF_UNIX)), HasSubstr("AF_INET6"));
  EXPECT_THAT(refusal(wanted("127.0.0.1", "", AF_INET6)), HasSubstr("not of the family"));
}

/// Names are looked up on a test host, where the answers are known and no query can leave.
class TcpAddressOnAHost : public testing::Test {
 protected:
  void SetUp() override {
    REGLOO_SKIP_WITHOUT_HOSTS();
    hosts_ = std::make_unique<Hosts>(2);
  }

  void run(const std::function<void()>& body) {
    Processes child(1, [&](int) {
      hosts_->enter(0);
      body();
    });
    EXPECT_EQ(child.wait(0), 0);
  }

  std::unique_ptr<Hosts> hosts_;
};

TEST_F(TcpAddressOnAHost, TheInterfaceComesFirstThenTheNameThenTheHostsOwn) {
  run([] {
    EXPECT_EQ(choice(wanted("localhost", Hosts::kInterface)), Hosts::address(0));
    EXPECT_EQ(choice(wanted("localhost")), "127.0.0.1");
    EXPECT_EQ(choice(wanted("")), Hosts::address(0));
  });
}

TEST_F(TcpAddressOnAHost, AGlobalAddressComesBeforeALinkLocalOne) {
  if (!std::filesystem::exists("/proc/net/if_inet6")) {
    GTEST_SKIP() << "this kernel has no IPv6";
  }
  hosts_->configure(0,
                    "address add fd77::1/64 dev eth0 nodad\n"
                    "address add fe80::77/64 dev eth0 nodad\n");
  run([] { EXPECT_EQ(choice(wanted("", Hosts::kInterface, AF_INET6)), "fd77::1"); });
}

TEST_F(TcpAddressOnAHost, ANameThatLeadsElsewhereOrNowhereIsRefused) {
  run([] {
    EXPECT_THAT(refusal(wanted(Hosts::name(1))),
                AllOf(HasSubstr("\"host1\""), HasSubstr("host0"), HasSubstr(Hosts::address(1))));
  });
  hosts_->setHostsFile(0, "");
  run([] { EXPECT_THAT(refusal(wanted("")), HasSubstr("\"host0\" cannot be resolved")); });
}

}  // namespace
}  // namespace regloo::test
