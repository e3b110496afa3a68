// Whom a job is open to under default settings.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>
#include <sstream>

#include "engine/communicator.h"
#include "gloo/connect.h"
#include "gloo/rendezvous/hash_store.h"
#include "tests/engine/devices.h"
#include "tests/support/environment.h"
#include "tests/support/eventually.h"
#include "tests/support/hosts.h"
#include "tests/support/shared_counter.h"
#include "transport/tcp/transport.h"

namespace regloo::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using gloo::IoException;
using testing::HasSubstr;

constexpr uid_t kNobody = 65534;

/// How many sockets of this network namespace listen on an address other than loopback.
int openPorts() {
  int count = 0;
  for (const char* path : {"/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"}) {
    std::ifstream table(path);
    for (std::string line; std::getline(table, line);) {
      std::array<std::string, 4> field;
      std::istringstream(line) >> field[0] >> field[1] >> field[2] >> field[3];
      const bool loopback = field[1].starts_with("0100007F:") || field[1].find("01000000:") == 24;
      count += field[3] == "0A" && !loopback ? 1 : 0;
    }
  }
  return count;
}

void expectSuccess(Processes& ranks, int count) {
  for (int rank = 0; rank < count; rank++) {
    EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
  }
}

class Admission : public testing::Test {
 protected:
  void SetUp() override {
    REGLOO_SKIP_WITHOUT_HOSTS();
    hosts_.emplace(2);
  }

  Environment launch(int rank, int size) const {
    return {{"RANK", std::to_string(rank)},
            {"WORLD_SIZE", std::to_string(size)},
            {"REGLOO_STORE", "file://" + store_.path().string()}};
  }

  /// Returns the ports that are open while rank 0 waits for rank 1, and after they have met.
  std::pair<int, int> portsOfTwoRanks(const Environment& more) {
    const SharedCounter during;
    const SharedCounter after;
    Processes ranks(2, [&](int rank) {
      hosts_->enter(0);
      const ScopedEnvironment environment(launch(rank, 2) + more);
      if (rank == 1) {
        eventually("rank 0 has posted", [&] { return !fs::is_empty(store_.path()); });
        during.add(openPorts());
      }
      const Context world = gloo::connect();
      expectSumWorks(world);
      after.add(rank == 1 ? openPorts() : 0);
      world->barrier();
    });
    expectSuccess(ranks, 2);
    return {during.value(), after.value()};
  }

  std::optional<Hosts> hosts_;
  TempDirectory store_;
};

TEST_F(Admission, AJobOnOneHostOpensNoPortIfItsLauncherSaysSo) {
  for (const char* transport : {"auto", "tcp"}) {
    for (const char* interface : {"", Hosts::kInterface}) {
      EXPECT_EQ(portsOfTwoRanks({{"LOCAL_WORLD_SIZE", "2"},
                                 {"REGLOO_RUN_ID", "id"},
                                 {"REGLOO_TRANSPORT", transport},
                                 {"GLOO_SOCKET_IFNAME", interface}}),
                std::pair(0, 0));
    }
  }
}

TEST_F(Admission, OtherwiseItClosesItsPortsOnceTheRanksHaveMet) {
  for (const char* transport : {"auto", "tcp"}) {
    EXPECT_EQ(portsOfTwoRanks({{"REGLOO_TRANSPORT", transport}}), std::pair(1, 0));
  }
}

TEST_F(Admission, ADeviceOpensOnlyForAContextThatSpansHosts) {
  Processes ranks(2, [&](int rank) {
    hosts_->enter(rank);
    const ScopedEnvironment environment(launch(0, 1));
    const Context alone = gloo::connect();
    EXPECT_EQ(openPorts(), 0);
    const Context both = connectOn(alone->getDevice(), store_, rank, 2);
    EXPECT_EQ(openPorts(), 1);
    expectSumWorks(both);
  });
  expectSuccess(ranks, 2);
}

TEST_F(Admission, AJobOnOneHostTakesAnotherUserOnlyWithASecret) {
  /// It lets anybody read, as PyTorch's stores do.
  struct OpenStore : gloo::rendezvous::FileStore {
    using FileStore::FileStore;
    void set(const std::string& key, const std::vector<char>& data) override {
      ASSERT_EQ(::seteuid(0), 0);
      FileStore::set(key, data);
      for (const auto& file : fs::directory_iterator(path)) {
        ::chmod(file.path().c_str(), 0644);
      }
      ASSERT_EQ(::seteuid(user), 0);
    }
    std::string path;
    uid_t user = ::geteuid();
  };
  for (const char* launchedHere : {"2", ""}) {
    for (const std::string secret : {"", "swordfish"}) {
      const TempDirectory directory;
      ::chmod(directory.path().c_str(), 0777);
      const SharedCounter explained;
      Processes ranks(2, [&](int rank) {
        hosts_->enter(0);
        ASSERT_EQ(::seteuid(rank == 1 ? kNobody : 0), 0);
        const ScopedEnvironment environment(
            launch(rank, 2) +
            Environment{{"LOCAL_WORLD_SIZE", launchedHere}, {"REGLOO_SECRET", secret}});
        const auto store = std::make_shared<OpenStore>(directory.path());
        store->path = directory.path();
        gloo::ConnectOptions options;
        options.timeout = secret.empty() ? 3s : kPatience;
        const auto join = [&] { expectSumWorks(gloo::connectWithStore(store, options)); };
        if (rank == 1) {
          eventually("rank 0 has posted", [&] {
            return std::ranges::any_of(fs::directory_iterator(directory.path()),
                                       [](const auto& file) {
                                         return !file.path().filename().string().starts_with('.') &&
                                                std::ifstream(file.path());
                                       });
          });
        }
        if (secret.empty()) {
          // The rank that is the first to notice hangs up on the other.
          explained.add(errorOf<IoException>(join).find("admits no others") != std::string::npos);
        } else {
          join();
        }
      });
      expectSuccess(ranks, 2);
      EXPECT_EQ(explained.value() > 0, secret.empty());
    }
  }
}

class UnderSrun : public Admission {
 protected:
  void run(const std::function<fs::path(int)>& homeOf, const std::function<void(int)>& body) {
    Processes ranks(2, [&](int rank) {
      hosts_->enter(rank);
      const ScopedEnvironment environment(Environment{{"HOME", homeOf(rank)},
                                                      {"SLURM_JOB_ID", "7"},
                                                      {"SLURM_STEP_ID", "0"},
                                                      {"SLURM_PROCID", std::to_string(rank)},
                                                      {"SLURM_NODEID", std::to_string(rank)},
                                                      {"SLURM_LOCALID", "0"},
                                                      {"SLURM_STEP_NUM_TASKS", "2"},
                                                      {"SLURM_STEP_TASKS_PER_NODE", "1(x2)"},
                                                      {"SLURM_STEP_NODELIST", "host[0-1]"},
                                                      {"REGLOO_TIMEOUT", "4"}});
      body(rank);
    });
    expectSuccess(ranks, 2);
  }

  std::array<TempDirectory, 2> homes_;
};

TEST_F(UnderSrun, RanksThatShareAHomeShareAPrivateSecret) {
  run([&](int) { return homes_[0].path(); }, [](int) { expectSumWorks(gloo::connect()); });
  EXPECT_EQ(fs::status(homes_[0].path() / ".regloo/secret").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(UnderSrun, RanksWhoseSecretsDifferAreKeptApartAndToldTheRemedy) {
  for (const std::string& store : {std::string(), "file://" + store_.path().string()}) {
    run([&](int rank) { return homes_.at(rank).path(); },
        [&](int) {
          ::setenv("REGLOO_STORE", store.c_str(), 1);
          EXPECT_THAT(errorOf<IoException>([] { gloo::connect(); }),
                      HasSubstr(".regloo/secret, so copy that file to every node"));
        });
  }
}

TEST_F(UnderSrun, ASecretThatOthersCanReadIsRefused) {
  fs::create_directory(homes_[0].path() / ".regloo");
  std::ofstream(homes_[0].path() / ".regloo/secret") << "known to all";
  ::chmod((homes_[0].path() / ".regloo/secret").c_str(), 0644);
  run([&](int) { return homes_[0].path(); },
      [](int) {
        EXPECT_THAT(errorOf<IoException>([] { gloo::connect(); }), HasSubstr("with mode 600"));
      });
}

TEST(StoreKeys, AreInFilesThatOnlyTheUserCanRead) {
  const TempDirectory directory;
  const mode_t before = ::umask(0);
  gloo::rendezvous::FileStore store(directory.path());
  store.set("set", {'k'});
  store.reusableKeys()->replace("replaced", {'k'});
  ::umask(before);
  EXPECT_EQ(std::distance(fs::directory_iterator(directory.path()), {}), 2);
  for (const auto& file : fs::directory_iterator(directory.path())) {
    EXPECT_EQ(file.status().permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
}

std::shared_ptr<Engine> makeEngine() {
  Transports transports;
  transports.push_back(tcp::makeTransport(tcp::chooseAddress("127.0.0.1")));
  return Engine::create(std::move(transports));
}

TEST(StoreKeys, OpenNothingAfterStartUp) {
  gloo::rendezvous::HashStore store;
  Communicator first(makeEngine(), 0, 2);
  Communicator second(makeEngine(), 1, 2);
  std::jthread waiting([&] { first.startUp().connect(store, kPatience); });
  const std::vector<char> posted = store.reusableKeys()->peek("0", kPatience);

  // One stranger calls in time and stays, and another comes later.
  const auto early = makeEngine();
  Peer* peer = nullptr;
  {
    Engine::Guard guard(*early);
    peer = &guard.dispatcher().connector().reach(
        decodeRecord({posted.data(), posted.size()}, 0).endpoint);
    peer->users++;
    EXPECT_TRUE(guard.wait([&] { return peer->connected(); }, deadlineAfter(kPatience)));
  }
  second.startUp().connect(store, kPatience);
  waiting.join();
  EXPECT_TRUE(Engine::Guard(*early).wait([&] { return peer->lost(); }, deadlineAfter(kPatience)));
  Communicator late(makeEngine(), 1, 2);
  late.startUp().introduce(0, posted);
  EXPECT_THAT(errorOf<IoException>([&] { late.transportTo(0, kPatience); }),
              HasSubstr("takes that key no longer"));
  onThreads(2, [&](int rank) { (rank == 0 ? first : second).run(gloo::Call(), kPatience); });
}

}  // namespace
}  // namespace regloo::test
