// What striping adds to the contract, which conformance_test.cc checks.

#include <gmock/gmock.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/resource.h>

#include <random>
#include <set>

#include "gloo/transport/tcp/device.h"
#include "kernels/workers.h"
#include "os/descriptor.h"
#include "os/net/socket.h"
#include "tests/engine/devices.h"
#include "tests/support/environment.h"
#include "tests/support/hosts.h"
#include "tests/transport/stripes.h"

namespace regloo::test {
namespace {

using gloo::MakeString;

constexpr size_t kPlenty = size_t{8} << 20;
constexpr int kFurtherSockets = 5;

/// This process's connected TCP sockets, and the addresses that they lead to.
std::map<int, std::string> connectedSockets() {
  std::map<int, std::string> sockets;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    if (SocketAddress::Native peer;
        ::getpeername(fd, peer.get(), &peer.size) == 0 && peer.storage.ss_family != AF_UNIX) {
      sockets[fd] = SocketAddress::from(peer.get()).host();
    }
  }
  return sockets;
}

uint64_t bytesFrom(const std::string& host) {
  uint64_t bytes = 0;
  for (const auto& [fd, address] : connectedSockets()) {
    tcp_info info{};
    socklen_t size = sizeof info;
    ::getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    bytes += address == host ? info.tcpi_bytes_received : 0;
  }
  return bytes;
}

/// The other end gets a reset. The socket is left broken, with nothing to acknowledge.
void reset(int socket) {
  const linger abruptly{1, 0};
  ASSERT_EQ(::setsockopt(socket, SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly), 0);
  const Descriptor unconnected(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
  ASSERT_EQ(::dup2(unconnected.get(), socket), socket);
}

struct Pair {
  std::unique_ptr<Transport> near = makeStripedTcp();
  std::unique_ptr<Transport> far = makeStripedTcp();
  Connection connection{*near, *far};

  /// Returns the further sockets of both ends, once they are idle.
  std::vector<int> stripe() const {
    const auto before = connectedSockets();
    test::stripe(connection, *far);
    eventually("all is acknowledged", [&] {
      return connection.dialled->unacknowledged() + connection.accepted->unacknowledged() == 0;
    });
    std::vector<int> further;
    for (const auto& [socket, address] : connectedSockets()) {
      if (!before.contains(socket)) {
        further.push_back(socket);
      }
    }
    EXPECT_EQ(further.size(), 2 * kFurtherSockets);
    return further;
  }
};

// Filling the link makes stripes take less than their parts.
TEST(Striped, SeveralThreadsKeepTheBytesInOrder) {
  const Workers::Lease lease;
  Workers::noteCores(8);
  const Pair pair;
  stripe(pair.connection, *pair.far);
  Link& near = *pair.connection.dialled;
  EXPECT_EQ(near.pieceBytes(), size_t{2} << 20);
  for (const auto& [socket, address] : connectedSockets()) {
    const int room = socket % 2 == 0 ? 64 << 10 : 1 << 20;
    ::setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  }
  Flow flow(&near, pair.connection.accepted.get());
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 100; round++) {
    flow.offer(random() % 64, random() % (size_t{1} << 20));
    near.flush();
    const size_t most = 1 + random() % (size_t{1} << 20);
    round % 2 == 0 ? flow.receive(most) : flow.peekAndRelease(most);
  }
  flow.drain();
  EXPECT_GT(flow.received, kPlenty);
}

TEST(Striped, OnlyBulkDataOpensFurtherSockets) {
  const Pair pair;
  trust(pair.connection);
  Flow flow(pair.connection.dialled.get(), pair.connection.accepted.get());
  while (flow.sent < kPlenty) {
    flow.transfer(striped::kBulkBytes - 1);
  }
  EXPECT_EQ(pair.far->accept(), nullptr);
  EXPECT_EQ(sendBulk(pair.connection, *pair.far, kPlenty, false), kFurtherSockets);
  EXPECT_TRUE(isStriped(*pair.connection.dialled));
}

TEST(Striped, ALinkWithinAHostKeepsToOneSocketWithoutWorkers) {
  const auto transport = tcp::makeTransport(tcp::chooseAddress("127.0.0.1"), {4});
  const Connection connection(*transport, *transport);
  trust(connection);
  EXPECT_EQ(sendBulk(connection, *transport, kPlenty), 0);
}

TEST(Striped, SocketsWithAnotherSecretAreTurnedAway) {
  const auto near = makeStripedTcp();
  const auto far = makeStripedTcpWith("another");
  const Connection connection(*near, *far);
  trust(connection);
  EXPECT_EQ(sendBulk(connection, *far, kPlenty), kFurtherSockets);
  EXPECT_FALSE(isStriped(*connection.dialled));
}

TEST(Striped, EachEndKeepsToItsBudget) {
  for (const bool diallerIsShort : {true, false}) {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit low{128, limit.rlim_max};  // 24 links, and so 6 further descriptors.
    ::setrlimit(RLIMIT_NOFILE, &low);
    const auto poor = makeStripedTcp();
    ::setrlimit(RLIMIT_NOFILE, &limit);
    const auto rich = makeStripedTcp();
    Transport& near = diallerIsShort ? *poor : *rich;
    Transport& far = diallerIsShort ? *rich : *poor;
    std::optional<Connection> first(std::in_place, near, far);
    stripe(*first, far);
    const Connection second(near, far);
    trust(second);
    sendBulk(second, far, kPlenty);
    EXPECT_FALSE(isStriped(*second.dialled));
    first.reset();
    stripe(Connection(near, far), far);
  }
}

// The sockets of both ends, one at a time.
TEST(Striped, ABrokenSocketIsLeftOutOrReported) {
  int reported = 0;
  for (int index = 0; index < 2 * kFurtherSockets; index++) {
    const Pair pair;
    const int socket = pair.stripe().at(index);
    Flow flow(pair.connection.dialled.get(), pair.connection.accepted.get());
    const bool busy = index % 2 == 0;
    if (busy) {
      flow.fill();
    }
    reset(socket);
    try {
      flow.transfer(kPlenty / 4);
    } catch (const gloo::IoException&) {
      EXPECT_TRUE(busy || index == kFurtherSockets)
          << "only the control socket cannot be done without";
      reported++;
    }
  }
  EXPECT_GE(reported, 2);
}

/// The acceptor's last stripe is gone. The dialler gets a reset only if it writes there.
class ForgottenStripe : public testing::Test {
 protected:
  void SetUp() override {
    const std::vector<int> further = pair_.stripe();
    diallersControl_ = further.front();
    if (const int on = 1;
        ::setsockopt(further.back(), IPPROTO_TCP, TCP_REPAIR, &on, sizeof on) != 0) {
      GTEST_SKIP() << "Closing a socket in silence needs CAP_NET_ADMIN.";
    }
    reset(further.back());
  }

  Pair pair_;
  Link& dialler_ = *pair_.connection.dialled;
  Link& acceptor_ = *pair_.connection.accepted;
  int diallersControl_ = -1;
};

TEST_F(ForgottenStripe, WakesASenderThatHasLostBytesThere) {
  Flow(&dialler_, nullptr).fill();
  eventually("the reset would wake it", [&] { return doze(dialler_); });
  EXPECT_THROW(eventually("it throws", [&] { return dialler_.peek(1).size > 0; }),
               gloo::transport::Reset);
}

TEST_F(ForgottenStripe, IsLeftOutByBothEndsIfItWasIdle) {
  eventually("the acceptor has said so", [&] {
    EXPECT_EQ(acceptor_.peek(1).size, 0);
    acceptor_.flush();
    return unreadBytes(diallersControl_) > 0;
  });
  EXPECT_EQ(dialler_.peek(1).size, 0);
  Flow(&dialler_, &acceptor_).transfer(kPlenty);
  EXPECT_FALSE(doze(acceptor_));
}

/// A socket that sends `rate` bytes a tick.
struct Pipe final : Link {
  explicit Pipe(size_t rate) : rate(rate) {}
  size_t send(ByteSpan head, ByteSpan body, uint64_t /*bodyId*/) override {
    queued += head.size + body.size;
    return head.size + body.size;
  }
  ByteSpan peek(size_t /*wanted*/) override { return {}; }
  void release(size_t /*size*/) override {}
  size_t unsent() override { return queued; }
  pollfd arm(bool /*sending*/) override { return {-1, 0, 0}; }

  size_t rate;
  size_t queued = 0;
};

TEST(Striped, UnequalStripesAreAllKeptBusyUnderOneWindow) {
  constexpr size_t kWindow = size_t{1} << 20;
  constexpr size_t kTicks = 4000;
  striped::Stream stream(std::make_unique<Pipe>(0));
  std::vector<Pipe*> pipes;
  for (const size_t rate : {1000, 16000, 4000, 1000}) {
    auto pipe = std::make_unique<Pipe>(rate);
    pipes.push_back(pipe.get());
    stream.adopt(pipes.size(), std::move(pipe));
    stream.open(pipes.size());
  }
  const std::vector<char> piece(size_t{256} << 10);
  size_t sent = 0;
  for (size_t tick = 0; tick < kTicks; tick++) {
    if (stream.unsent() < kWindow) {
      sent += stream.send({}, {piece.data(), piece.size()}, 0);
    }
    for (Pipe* pipe : pipes) {
      pipe->queued -= std::min(pipe->queued, pipe->rate);
    }
  }
  EXPECT_GT(sent - stream.unsent(), kTicks * 21000 * 95 / 100);
}

TEST(Striped, LittleWaitsInTheHostEvenIfAStripeIsIdle) {
  striped::Stream stream(std::make_unique<Pipe>(0));
  std::vector<Pipe*> pipes;
  for (uint32_t place = striped::kControl; place < striped::kFirstStripe + 2; place++) {
    auto pipe = std::make_unique<Pipe>(0);
    pipes.push_back(pipe.get());
    stream.adopt(place, std::move(pipe));
    stream.open(place);
  }
  const std::vector<char> piece(striped::kBulkBytes);
  pipes.back()->queued = size_t{1} << 20;
  EXPECT_EQ(stream.send({}, {piece.data(), piece.size()}, 0), 0);
  pipes.back()->queued = 0;
  EXPECT_EQ(stream.send({}, {piece.data(), piece.size()}, 0), piece.size());
}

TEST(Striped, ABadSettingIsRefused) {
  for (const char* value : {"0", "17", "all:", "all4", "4x", "many"}) {
    const ScopedEnvironment environment(Environment{{"REGLOO_STRIPES", value}});
    EXPECT_THROW(gloo::transport::tcp::CreateDevice("127.0.0.1"), gloo::EnforceNotMet) << value;
  }
}

/// Two hosts with two addresses each.
class StripedHosts : public testing::Test {
 protected:
  static constexpr size_t kCount = size_t{1} << 20;

  void SetUp() override {
    REGLOO_SKIP_WITHOUT_HOSTS();
    hosts_ = std::make_unique<Hosts>(2);
    for (const int host : {0, 1}) {
      hosts_->configure(host, MakeString("address add 10.78.0.", host + 1, "/24 dev eth0"));
    }
  }

  Device enter(int host, const char* stripes) const {
    hosts_->enter(host);
    ::setenv("REGLOO_STRIPES", stripes, 1);
    ::unsetenv("REGLOO_IFNAME");
    ::unsetenv("GLOO_SOCKET_IFNAME");
    return gloo::transport::tcp::CreateDevice({});
  }

  /// Sums until both ranks have so many sockets besides their lifeline.
  static void sumUntilThereAre(const Context& context, size_t sockets) {
    eventually("the sockets are there", [&] {
      expectSumWorks(context, kCount);
      std::vector<uint32_t> lacking{connectedSockets().size() == sockets + 1 ? 0U : 1U};
      context->run(sumOf(lacking));
      return lacking[0] == 0;
    });
  }

  void expectPaths(std::array<const char*, 2> stripes, size_t sockets, size_t paths) const {
    runOn(
        2, [&](int rank) { return enter(rank, stripes[rank]); },
        [&](const Context& context) {
          sumUntilThereAre(context, sockets);
          for (const size_t count : {kCount, size_t{1}, size_t{9000}, 3 * kCount + 1}) {
            expectSumWorks(context, count);
          }
          sumUntilThereAre(context, sockets);
          std::set<std::string> addresses;
          for (const auto& [fd, address] : connectedSockets()) {
            addresses.insert(address);
          }
          EXPECT_EQ(addresses.size(), paths);
        });
  }

  std::unique_ptr<Hosts> hosts_;
};

TEST_F(StripedHosts, FurtherAddressesAreUsedOnlyIfAsked) {
  expectPaths({"4", "4"}, 1 + kFurtherSockets, 1);
  expectPaths({"all:3", "all:3"}, 2 + 2 * 3, 2);
}

TEST_F(StripedHosts, EitherEndMayDecline) {
  expectPaths({"1", "4"}, 1, 1);
  expectPaths({"4", "1"}, 1, 1);
}

TEST_F(StripedHosts, AnAddressThatIsCutOffFailsTheCall) {
  const TempDirectory directory;
  Processes ranks(2, [&](int rank) {
    const Context context = connectOn(enter(rank, "all:2"), directory, rank, 2);
    // A socket counts before it has joined its link.
    eventually("a stripe carries data", [&] {
      sumUntilThereAre(context, 2 + 2 * 2);
      std::vector<uint32_t> unused{bytesFrom(MakeString("10.78.0.", 2 - rank)) > kCount ? 0U : 1U};
      context->run(sumOf(unused));
      return unused[0] == 0;
    });
    context->barrier();
    if (rank == 0) {
      // A new connection would mend the link.
      ASSERT_EQ(std::system("ip address delete 10.78.0.1/24 dev eth0 && nft 'table ip closed {"
                            " chain in { type filter hook input priority 0;"
                            " tcp flags syn drop; }; }'"),
                0);
    }
    context->barrier();  // Small messages do not go that way.
    context->setTimeout(std::chrono::seconds(1));
    EXPECT_THAT(errorOf<gloo::IoException>([&] { expectSumWorks(context, kCount); }),
                testing::HasSubstr(MakeString("rank ", 1 - rank)));
  });
  EXPECT_EQ(ranks.wait(0), 0);
  EXPECT_EQ(ranks.wait(1), 0);
}

}  // namespace
}  // namespace regloo::test
