#include "gloo/connect.h"

#include <gmock/gmock.h>

#include "gloo/rendezvous/open_store.h"
#include "tests/support/environment.h"
#include "tests/support/ranks.h"
#include "tests/support/reserved_port.h"
#include "tests/support/temp_directory.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::ConnectOptions;
using gloo::EnforceNotMet;
using gloo::IoException;
using testing::HasSubstr;

std::string urlOf(const ReservedPort& port) {
  return "tcp://127.0.0.1:" + std::to_string(port.number());
}

class Connect : public testing::Test {
 protected:
  /// Runs a process for each rank, with a launcher's environment except for `changes`.
  void launch(int size, const Environment& changes, const std::function<void(int)>& body) {
    const TempDirectory directory;
    store_ = "file://" + directory.path().string();
    Processes ranks(size, [&](int rank) {
      const Environment usual{{"RANK", std::to_string(rank)},
                              {"WORLD_SIZE", std::to_string(size)},
                              {"REGLOO_STORE", store_},
                              {"REGLOO_IFNAME", "lo"}};
      const ScopedEnvironment environment(usual + changes);
      body(rank);
    });
    for (int rank = 0; rank < size; rank++) {
      EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
    }
  }

  void expectLink(const Environment& changes, const char* link, const char* transport = "") {
    launch(2, changes, [&](int rank) {
      ConnectOptions options;
      options.transport = transport;
      const Context world = gloo::connect(options);
      EXPECT_EQ(world->linkTo(1 - rank), link);
      EXPECT_EQ(world->linkTo(rank), "self");
      world->barrier();
    });
  }

  void expectRejected(const Environment& changes, const char* pattern,
                      const ConnectOptions& options = {}) {
    launch(1, changes, [&](int /*rank*/) {
      EXPECT_THAT(errorOf<EnforceNotMet>([&] { gloo::connect(options); }),
                  testing::ContainsRegex(pattern));
    });
  }

  std::string store_;
};

TEST_F(Connect, PrefersTheStoreThatItIsHanded) {
  launch(2, {{"REGLOO_STORE", "no URL"}}, [&](int /*rank*/) {
    gloo::connectWithStore(gloo::rendezvous::openStore(store_))->barrier();
    EXPECT_THROW(gloo::connectWithStore(nullptr), EnforceNotMet);
  });
}

TEST_F(Connect, JoinsTheRanksOfTheEnvironmentAgainAndAgain) {
  launch(3, {}, [](int rank) {
    for (int round = 0; round < 3; round++) {
      const Context world = gloo::connect();
      EXPECT_EQ(world->rank, rank);
      int value = rank;
      world->allreduce(&value, 1);
      EXPECT_EQ(value, 3);
    }
  });
}

TEST_F(Connect, RankZeroHostsAStoreForOneCallAfterAnother) {
  const ReservedPort port;
  launch(4, {{"REGLOO_STORE", urlOf(port)}}, [](int /*rank*/) {
    for (int round = 0; round < 3; round++) {
      gloo::connect()->barrier();
    }
  });
}

TEST_F(Connect, NamesRankZeroWhenItIsMissingAndSoIsItsStore) {
  const ReservedPort port;
  launch(1, {{"REGLOO_STORE", urlOf(port)}}, [](int /*rank*/) {
    EXPECT_THAT(errorOf<IoException>([] {
                  gloo::connect({1, 2, "", "", 50ms});
                }),
                HasSubstr("rank 0 never arrived"));
  });
}

TEST_F(Connect, OneProgramCanFollowAnotherOnTheSameStore) {
  for (const int size : {3, 2}) {
    launch(size, {}, [&](int /*rank*/) { EXPECT_EQ(gloo::connect()->size, size); });
  }
}

TEST_F(Connect, OptionsOverrideTheEnvironment) {
  launch(2, {{"RANK", "x"}, {"WORLD_SIZE", "x"}, {"REGLOO_STORE", "x"}}, [&](int rank) {
    const Context world = gloo::connect({1 - rank, 2, store_, "", 45s});
    EXPECT_EQ(world->rank, 1 - rank);
    EXPECT_EQ(world->getTimeout(), 45s);
  });
}

TEST_F(Connect, OneRankNeedsNoStore) {
  launch(1, {{"REGLOO_STORE", ""}}, [](int /*rank*/) { EXPECT_EQ(gloo::connect()->size, 1); });
}

TEST_F(Connect, TheStoreSettingBeatsTheLaunchers) {
  launch(2, {{"MASTER_ADDR", "not a host"}, {"MASTER_PORT", "0"}},
         [](int /*rank*/) { EXPECT_EQ(gloo::connect()->size, 2); });
}

TEST_F(Connect, JobsWithDifferentIdsShareAStore) {
  launch(4, {}, [&](int process) {
    const Context world =
        gloo::connect({process / 2, 2, "", "", 30s, process % 2 == 0 ? "even" : "odd"});
    int sum = process;
    world->allreduce(&sum, 1);
    EXPECT_EQ(sum, process % 2 == 0 ? 2 : 4);
  });
}

TEST_F(Connect, AFailureSaysWhereTheLaunchersRanksWereToMeet) {
  const TempDirectory scratch;
  const Environment underMpirun{{"RANK", ""},
                                {"REGLOO_STORE", ""},
                                {"TMPDIR", scratch.path()},
                                {"PMIX_NAMESPACE", "1"},
                                {"OMPI_COMM_WORLD_RANK", "0"},
                                {"OMPI_COMM_WORLD_SIZE", "2"},
                                {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}};
  launch(1, underMpirun, [&](int /*rank*/) {
    EXPECT_THAT(errorOf<IoException>(
                    [] { gloo::connect({.store = "", .transport = "", .timeout = 50ms}); }),
                testing::AllOf(HasSubstr(scratch.path()), HasSubstr("mpirun -x REGLOO_STORE=")));
  });
}

TEST_F(Connect, SettingsChooseTheTransport) {
  expectLink({}, "shm");
  expectLink({{"REGLOO_SHM", "0"}}, "tcp");
  expectLink({{"REGLOO_TRANSPORT", " TCP "}}, "tcp");
  expectLink({{"REGLOO_TRANSPORT", "tcp"}}, "shm", "shm");
  expectLink({{"REGLOO_IFNAME", ""}, {"GLOO_SOCKET_IFNAME", "lo,other"}}, "tcp", "tcp");
}

TEST_F(Connect, ASettingForcesTheAlgorithmWhereACollectiveHasIt) {
  launch(2, {{"REGLOO_ALGORITHM", "ring"}}, [](int /*rank*/) {
    const Context world = gloo::connect();
    gloo::Call call;
    EXPECT_NE(world->algorithmFor(call), gloo::AlgorithmKind::Ring);
    call.collective = gloo::CollectiveKind::Allreduce;
    call.setElementType<float>();
    call.count = 1;
    EXPECT_EQ(world->algorithmFor(call), gloo::AlgorithmKind::Ring);
  });
}

TEST_F(Connect, BadSettingsAreNamedWithWhatIsAllowed) {
  expectRejected({{"RANK", ""}}, "needs RANK.*regloo run");
  expectRejected({{"WORLD_SIZE", ""}}, "needs WORLD_SIZE.*the number of ranks");
  expectRejected({{"RANK", "one"}}, "RANK is \"one\", but must be .*from 0");
  expectRejected({{"RANK", "-1"}}, "RANK is \"-1\"");
  expectRejected({{"RANK", "4"}, {"WORLD_SIZE", "4"}}, "RANK is \"4\".*from 0 to 3");
  expectRejected({{"WORLD_SIZE", "0"}}, "WORLD_SIZE is \"0\".*at least 1");
  expectRejected({{"WORLD_SIZE", "99999999999"}}, "WORLD_SIZE is \"99999999999\"");
  expectRejected({{"WORLD_SIZE", "2"}, {"REGLOO_STORE", ""}}, "needs REGLOO_STORE.*file://");
  expectRejected({{"REGLOO_STORE", "somewhere"}}, "\"somewhere\".*file://");
  expectRejected({{"REGLOO_TRANSPORT", "pigeon"}}, "REGLOO_TRANSPORT is \"pigeon\".*shm");
  expectRejected({{"REGLOO_SHM", "maybe"}}, "REGLOO_SHM is \"maybe\".*0 or 1");
  expectRejected({{"REGLOO_SHM", "0"}, {"REGLOO_TRANSPORT", "shm"}}, "shm, but REGLOO_SHM");
  expectRejected({{"REGLOO_IFNAME", "nowhere0"}}, "nowhere0.*lo");
  expectRejected({{"REGLOO_ALGORITHM", "magic"}}, "REGLOO_ALGORITHM.*\"magic\".*ring");
}

TEST_F(Connect, BadOptionsAreNamedWithWhatIsAllowed) {
  expectRejected({}, "rank is 2.*from 0 to 1", {2, 2, "", "", 1s});
  expectRejected({}, "size is -3.*at least 1", {0, -3, "", "", 1s});
  expectRejected({}, "\"pigeon\".*shm", {0, 1, "", "pigeon", 1s});
  expectRejected({}, "\"or\".*shm", {0, 1, "", "or", 1s});
  expectRejected({}, "-5", {0, 1, "", "", -5ms});
}

TEST_F(Connect, SaysThatARankIsMissing) {
  launch(1, {{"WORLD_SIZE", "2"}}, [](int /*rank*/) {
    ConnectOptions options;
    options.timeout = 50ms;
    EXPECT_THAT(errorOf<IoException>([&] { gloo::connect(options); }),
                HasSubstr("did not meet all 2 ranks"));
  });
}

TEST_F(Connect, RanksMustAgreeOnTheAlgorithm) {
  launch(2, {}, [](int rank) {
    ::setenv("REGLOO_ALGORITHM", rank == 0 ? "ring" : "tree", 1);
    EXPECT_THAT(errorOf<IoException>([] { gloo::connect(); }),
                HasSubstr("Ranks disagree on REGLOO_ALGORITHM"));
  });
}

}  // namespace
}  // namespace regloo::test
