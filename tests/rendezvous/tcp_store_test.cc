#include "gloo/rendezvous/tcp_store.h"

#include <fcntl.h>

#include <csignal>
#include <filesystem>
#include <future>
#include <optional>

#include "rendezvous/store/store_url.h"
#include "rendezvous/store/tcp/protocol.h"
#include "tests/rendezvous/store_checks.h"
#include "tests/support/eventually.h"
#include "tests/support/hosts.h"
#include "tests/support/ranks.h"
#include "tests/support/reserved_port.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using namespace tcp_store;
using gloo::IoException;
using gloo::StoreUnreachable;
using gloo::rendezvous::TcpStore;
using gloo::rendezvous::TcpStoreLimits;
using gloo::rendezvous::TcpStoreServer;

const gloo::rendezvous::StoreOptions kRankZero{.isRankZero = true};

void setSecret(const char* secret) {
  ::setenv("REGLOO_SECRET", secret, /*replace=*/1);
}

size_t countDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

std::string readToEnd(std::FILE* file) {
  std::string bytes;
  for (int byte = 0; (byte = std::fgetc(file)) != EOF;) {
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

class TcpStoreTest : public testing::Test {
 protected:
  TcpStoreTest() { setSecret(""); }
  ~TcpStoreTest() override { ::unsetenv("REGLOO_SECRET"); }

  void serve(const TcpStoreLimits& limits = {}) {
    server_.emplace("127.0.0.1", port_.number(), limits);
  }
  TcpStore client(const StoreOptions& options = {}) const {
    return {"127.0.0.1", port_.number(), options};
  }
  Bytes peek(const std::string& key) const { return client().reusableKeys()->peek(key, 0ms); }

  ReservedPort::Connection say(const std::string& bytes) const {
    auto connection = port_.dial();
    EXPECT_EQ(::send(::fileno(connection.get()), bytes.data(), bytes.size(), 0), std::ssize(bytes));
    return connection;
  }

  /// Plays a server that says this to one client. Returns what the client said.
  std::string expectRefusalOf(const std::string& bytes, const char* text) const {
    EXPECT_EQ(::listen(port_.descriptor(), 1), 0);
    auto heard = std::async(std::launch::async, [&] {
      const int fd = ::accept(port_.descriptor(), nullptr, nullptr);
      const ReservedPort::Connection connection(::fdopen(fd, "r"), std::fclose);
      ::send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      return readToEnd(connection.get());
    });
    expectError<IoException>([&] { client().set("private", {'x'}); }, text);
    return heard.get();
  }

  ReservedPort port_;
  std::optional<TcpStoreServer> server_;
};

TEST_F(TcpStoreTest, LeavesClosedStandardStreamsClosed) {
  Processes host(1, [&](int /*index*/) {
    constexpr std::array kStreams{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    std::ranges::for_each(kStreams, ::close);
    TcpStore store = client(kRankZero);
    store.set("key", {'v'});
    for (const int stream : kStreams) {
      EXPECT_EQ(::fcntl(stream, F_GETFD), -1);
    }
  });
  EXPECT_EQ(host.wait(0), 0);
}

TEST_F(TcpStoreTest, ServesOnAPortOfItsChoice) {
  const TcpStoreServer server("localhost", 0);
  EXPECT_EQ(server.url(), "tcp://localhost:" + std::to_string(server.port()));
  openStore(server.url())->set("key", {'x'});
  EXPECT_EQ(TcpStore("127.0.0.1", server.port()).get("key"), Bytes{'x'});
  expectError<IoException>([&] { TcpStoreServer("127.0.0.1", server.port()); }, "already in use");
}

TEST_F(TcpStoreTest, ClientsOutlastHostsThatComeAndGo) {
  TcpStore store = client();
  expectError<StoreUnreachable>([&] { peek("key"); }, "Connection refused");
  expectError<StoreUnreachable>([&] { store.wait({"key"}, 20ms); }, "Timed out after 20 ms");
  auto waiter = std::async(std::launch::async, [&] { return store.get("last"); });
  for (int run = 0; run < 20; run++) {
    TcpStore host = client(kRankZero);
    store.set("key", {'x'});
    EXPECT_EQ(host.get("key"), Bytes{'x'});
  }
  TcpStore host = client(kRankZero);
  host.set("last", {'y'});
  EXPECT_EQ(waiter.get(), Bytes{'y'});
}

TEST_F(TcpStoreTest, RankZeroUsesAServerThatIsThereAndTakesOverWhenItGoes) {
  serve();
  client(kRankZero).set("key", {'x'});
  EXPECT_EQ(peek("key"), Bytes{'x'});
  TcpStore rankZero = client(kRankZero);
  server_.reset();
  rankZero.set("key", {'y'});
  EXPECT_EQ(peek("key"), Bytes{'y'});
}

TEST_F(TcpStoreTest, HoldsSomeWaitersAndSendsTheRestAway) {
  serve({.maxClients = 3});
  const std::string hello = encode(Hello());
  const std::string request = hello + encode(Request{Verb::Get, 600000, "key"});
  const auto first = say(request);
  const auto second = say(request);
  EXPECT_EQ(readToEnd(say(request).get()), hello + encode(Reply{Status::Unset}));
  client().set("key", {'x'});
  EXPECT_EQ(readToEnd(first.get()), hello + encode(Reply{Status::Done, "x"}));
  EXPECT_EQ(readToEnd(second.get()), hello + encode(Reply{Status::Done, "x"}));
}

TEST_F(TcpStoreTest, HostsManyRanksWithFewDescriptors) {
  constexpr int kRanks = 256;
  for (const char* secret : {"", "word"}) {
    setSecret(secret);
    Processes guests(1, [&](int /*process*/) {
      onThreads(kRanks, [&](int rank) {
        TcpStore store = client();
        store.set("here" + std::to_string(rank), {'x'});
        EXPECT_EQ(store.get("go"), Bytes{'x'});
      });
    });
    const size_t before = countDescriptors();
    TcpStore host = client(kRankZero);
    for (int rank = 0; rank < kRanks; rank++) {
      host.wait({"here" + std::to_string(rank)});
      ASSERT_LE(countDescriptors() - before, 30U);
    }
    host.set("go", {'x'});
    EXPECT_EQ(guests.wait(0), 0);
  }
}

TEST_F(TcpStoreTest, KeepsToItsBounds) {
  serve({.maxValueBytes = 1000, .maxTotalBytes = 2500});
  TcpStore store = client();
  for (const size_t size : {1001, 8 << 20}) {
    expectError<gloo::EnforceNotMet>([&] { store.set("a", Bytes(size)); }, "takes at most 1000.");
  }
  expectError<gloo::EnforceNotMet>([&] { store.get(std::string(5000, 'k')); }, "too large");
  store.set("a", Bytes(1000));
  store.set("b", Bytes(1000));
  expectError<IoException>([&] { store.set("c", Bytes(1000)); }, "holds at most 2500 bytes");
  store.reusableKeys()->replace("b", Bytes(1000, 'b'));
  store.reusableKeys()->removeIf("a", Bytes(1000));
  store.set("c", Bytes(1000));
  EXPECT_EQ(store.get("b"), Bytes(1000, 'b'));
}

TEST_F(TcpStoreTest, NeedsTheSameSecretOnBothSides) {
  const auto expectRefusal = [&](const char* secret, const char* text) {
    setSecret(secret);
    expectError<IoException>([&] { client().set("key", {'x'}); }, text);
  };
  serve();
  expectRefusal("word", "the store has none");
  serve();
  expectRefusal("", "it needs a secret");
  expectRefusal("other", "its secret is not the one");
  const std::string unproven = encode(Hello{.hasSecret = true}) + std::string(sizeof(Proof), 'p');
  readToEnd(say(unproven + encode(Request{Verb::Create, 0, "key", "x"})).get());
  setSecret("word");
  EXPECT_EQ(peek("key"), Bytes{});
}

TEST_F(TcpStoreTest, TellsNothingToAServerThatCannotProveTheSecret) {
  setSecret("word");
  const std::string claim = encode(Hello{.hasSecret = true}) +
                            encode(Reply{Status::Done, std::string(sizeof(Proof), 'p')});
  EXPECT_EQ(expectRefusalOf(claim, "its secret is not").find("private"), std::string::npos);
}

TEST_F(TcpStoreTest, NamesAnotherVersionOrProgram) {
  serve();
  const std::string future = encode(Hello{.version = 7});
  std::string answer(future.size(), '\0');
  EXPECT_EQ(std::fread(answer.data(), answer.size(), 1, say(future).get()), 1U);
  EXPECT_EQ(answer, encode(Hello()));
  server_.reset();
  expectRefusalOf(future, "it speaks version 7 of the protocol, and this process version 1");
  expectRefusalOf("HTTP/1.1 400 Bad Request\r\n", "not a regloo store");
}

TEST_F(TcpStoreTest, DropsStrangersForThoseWhoQueue) {
  setSecret("word");
  serve({.maxClients = 2});
  EXPECT_EQ(readToEnd(say("GET / HTTP/1.1\r\n").get()), "");
  std::vector<ReservedPort::Connection> idlers;
  idlers.reserve(102);
  for (int i = 0; i < 100; i++) {
    idlers.push_back(say(i % 2 == 0 ? "" : "RGL"));
  }
  idlers.push_back(say(encode(Hello{.hasSecret = true})));
  idlers.push_back(say(encode(Hello{.hasSecret = true})));
  client().reusableKeys()->replace("key", {'x'});  // A single attempt.
  EXPECT_EQ(peek("key"), Bytes{'x'});
}

TEST_F(TcpStoreTest, LeavesSignalsToTheApplication) {
  Processes process(1, [&](int /*process*/) {
    serve();
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    ::kill(::getpid(), SIGUSR1);  // Fatal, if the server's thread can take it.
    client().set("key", {'x'});
    EXPECT_EQ(sigwaitinfo(&signals, nullptr), SIGUSR1);
  });
  EXPECT_EQ(process.wait(0), 0);
}

TEST_F(TcpStoreTest, AForkedChildNeitherStopsTheHostNorKeepsItsPort) {
  std::optional host = client(kRankZero);
  const Processes lingerer(1, [&](int /*process*/) {
    host->set("from-child", {'x'});
    host.reset();
    client().set("done", {'x'});
    ::pause();
  });
  host->wait({"from-child", "done"});
  host.reset();
  EXPECT_EQ(port_.dial(), nullptr);
}

/// Runs `body(host)` on each of two test hosts.
void onBothHosts(const Hosts& hosts, const std::function<void(int)>& body) {
  Processes processes(2, [&](int host) {
    hosts.enter(host);
    body(host);
  });
  EXPECT_EQ(processes.wait(0), 0);
  EXPECT_EQ(processes.wait(1), 0);
}

TEST_F(TcpStoreTest, BindsOnlyWhatItWasAskedTo) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  onBothHosts(Hosts(2), [](int host) {
    const std::string own = Hosts::address(host);
    for (const auto& [asked, other] : {std::pair<std::string, std::string>{"127.0.0.1", own},
                                       {"localhost", own},
                                       {"127.0.1.1", own},
                                       {own, "127.0.0.1"},
                                       {Hosts::name(host), "127.0.0.1"}}) {
      TcpStore(asked, 5000, kRankZero).set("key", {'x'});
      const TcpStore hosting(asked, 5000, kRankZero);
      TcpStore outsider(other, 5000);
      expectError<StoreUnreachable>([&] { outsider.reusableKeys()->peek("key", 0ms); }, "refused");
    }
    expectError<IoException>([&] { TcpStoreServer(Hosts::address(1 - host), 0); },
                             "of this machine");
    const TcpStoreServer everywhere("0.0.0.0", 5000);
    EXPECT_EQ(everywhere.url(), "tcp://" + Hosts::name(host) + ":5000");
  });
}

/// Host 0 must end up hosting, although both claim to be rank 0.
void meetAt(const std::string& url, int host, const std::function<void(gloo::IStore&)>& first) {
  const auto store = openStore(url, kRankZero);
  first(*store);
  if (host == 0) {
    store->set("question", {'x'});
    store->get("answer");
  } else {
    store->get("question");
    try {
      store->reusableKeys()->replace("answer", {'y'});
    } catch (const StoreUnreachable&) {  // NOLINT(bugprone-empty-catch)
      // The host may leave between taking the answer and confirming it.
    }
  }
}

TEST_F(TcpStoreTest, LetsOthersInWhenItsOwnNameMapsToLoopback) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(2);
  hosts.setHostsFile(0, "127.0.0.1 localhost\n127.0.1.1 host0\n");
  onBothHosts(hosts, [](int host) { meetAt("tcp://host0:5000", host, [](auto& /*store*/) {}); });
}

TEST_F(TcpStoreTest, WaitsForANameThatIsPublishedLate) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(2);
  onBothHosts(hosts, [&](int host) {
    meetAt("tcp://master:5000", host, [&](gloo::IStore& store) {
      expectError<StoreUnreachable>([&] { store.reusableKeys()->peek("key", 0ms); }, "resolve");
      hosts.setHostsFile(host, Hosts::address(0) + " master\n");
    });
  });
}

}  // namespace
}  // namespace regloo::test
