// Start-up among real processes, on a store that earlier runs have used.

#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "engine/membership/job_identity.h"
#include "gloo/rendezvous/hash_store.h"
#include "gloo/rendezvous/prefix_store.h"
#include "tests/engine/devices.h"
#include "tests/support/eventually.h"
#include "tests/support/shared_counter.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::IoException;
using gloo::rendezvous::Store;
using std::chrono::milliseconds;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Context joinOn(Store& store, int rank, int size, milliseconds timeout = kPatience,
               const std::string& runId = {}) {
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
  context->setTimeout(timeout);
  context->setRunId(runId);
  Device device = makeDevice(Wiring::Tcp);
  context->connectFullMesh(store, device);
  return context;
}

class Startup : public testing::Test {
 protected:
  Context join(int rank, int size, milliseconds timeout = kPatience, const std::string& id = {}) {
    gloo::rendezvous::PrefixStore store("job", files_);
    return joinOn(store, rank, size, timeout, id);
  }

  std::string notice(int rank) {
    const auto bytes = files_.reusableKeys()->peek("job/" + std::to_string(rank), 0ms);
    return {bytes.begin(), bytes.end()};
  }

  void awaitNewOwner(int rank, const std::string& old = {}) {
    const auto before = tryDecodeRecord(old, rank);
    eventually("the rank has posted", [&] {
      const auto now = tryDecodeRecord(notice(rank), rank);
      return now && !(before && before->sameOwner(*now));
    });
  }

  static void expectSuccess(Processes& ranks, int count) {
    for (int index = 0; index < count; index++) {
      EXPECT_EQ(ranks.wait(index), 0) << "process " << index;
    }
  }

  /// Each rank begins only when the next higher has posted, and so reads whatever was there.
  void runLastRankFirst(int size) {
    std::vector<std::string> old(size);
    for (int rank = 0; rank < size; rank++) {
      old[rank] = notice(rank);
    }
    Processes ranks(size, [&](int rank) {
      if (rank + 1 < size) {
        awaitNewOwner(rank + 1, old[rank + 1]);
      }
      expectSumWorks(join(rank, size));
    });
    expectSuccess(ranks, size);
  }

  /// Starts all but the last rank of a run, and returns when they are waiting for it.
  std::unique_ptr<Processes> startIncompleteRun(int size) {
    auto ranks = std::make_unique<Processes>(size - 1, [&](int rank) { join(rank, size); });
    for (int rank = 0; rank < size - 1; rank++) {
      awaitNewOwner(rank);
    }
    return ranks;
  }

  void expectErrors(const std::vector<int>& ranks, const std::function<void(int)>& start,
                    const testing::Matcher<std::string>& error) {
    Processes processes(std::ssize(ranks), [&](int index) {
      EXPECT_THAT(errorOf<IoException>([&] { start(ranks[index]); }), error);
    });
    expectSuccess(processes, std::ssize(ranks));
  }

  bool storeIsEmpty() const { return std::filesystem::is_empty(directory_.path()); }

  TempDirectory directory_;
  gloo::rendezvous::FileStore files_{directory_.path()};
};

TEST_F(Startup, LeavesNoKeysAndServesOneContextAfterAnother) {
  Processes ranks(5, [&](int rank) {
    std::vector<Context> contexts;
    for (int round = 0; round < 5; round++) {
      expectSumWorks(contexts.emplace_back(join(rank, 5)));
    }
  });
  expectSuccess(ranks, 5);
  EXPECT_TRUE(storeIsEmpty());
}

TEST_F(Startup, ARerunOfAnySizeIgnoresTheRecordsOfKilledRanks) {
  for (const int size : {6, 3, 7}) {
    startIncompleteRun(6).reset();
    runLastRankFirst(size);
  }
}

TEST_F(Startup, ARerunWorksWheneverTheLastWasKilled) {
  std::minstd_rand random(1);
  for (int trial = 0; trial < 15; trial++) {
    {
      const Processes victims(4, [&](int rank) {
        for (;;) {
          join(rank, 4);
        }
      });
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 30000));
      for (int rank = 0; rank < 4; rank++) {
        victims.signal(rank, SIGSTOP);  // So that none lives to report another's death.
      }
    }
    runLastRankFirst(2 + trial % 4);
  }
}

TEST_F(Startup, ARerunIgnoresStoppedRanks) {
  const auto old = startIncompleteRun(5);
  for (int rank = 0; rank < 4; rank++) {
    old->stop(rank);
  }
  runLastRankFirst(5);
}

TEST_F(Startup, ARerunIgnoresRanksThatAreStuckPastStartUp) {
  SharedCounter stuck;
  const auto body = [&](int rank) {
    const Context context = join(rank, 3);
    stuck.add();
    ::pause();
  };
  const Processes early(2, body);
  awaitNewOwner(0);
  awaitNewOwner(1);
  const std::array notices{notice(0), notice(1)};
  const Processes late(1, [&](int) { body(2); });
  stuck.await(3);
  for (const int rank : {0, 1}) {  // As if the keys could not be removed.
    files_.set("job/" + std::to_string(rank), {notices[rank].begin(), notices[rank].end()});
  }
  runLastRankFirst(4);
}

TEST_F(Startup, ARerunIgnoresKeysThatHoldSomethingElse) {
  files_.set("job/0", {'o', 'l', 'd'});
  files_.set("job/1", std::vector<char>(300, '\xff'));
  runLastRankFirst(2);
}

TEST_F(Startup, ARankThatDiesWhileOthersWaitCanBeStartedAgain) {
  const auto body = [&](int rank) { expectSumWorks(join(rank, 5)); };
  Processes first(4, body);
  for (int rank = 0; rank < 4; rank++) {
    awaitNewOwner(rank);
  }
  first.signal(2, SIGKILL);
  first.wait(2);
  const std::string old = notice(2);
  Processes second(2, [&](int index) {
    if (index == 1) {
      awaitNewOwner(2, old);
    }
    body(index == 0 ? 2 : 4);
  });
  expectSuccess(second, 2);
  for (const int rank : {0, 1, 3}) {
    EXPECT_EQ(first.wait(rank), 0);
  }
}

TEST_F(Startup, JobsWithDifferentIdsShareAStore) {
  Processes ranks(9, [&](int index) {
    const int job = index % 3;
    if (job == 2) {
      ::setenv("REGLOO_RUN_ID", "from the environment", 1);
    }
    int sum = job;
    join(index / 3, 3, kPatience, job == 0 ? "a/b c" : "")->allreduce(&sum, 1);
    EXPECT_EQ(sum, 3 * job);
  });
  expectSuccess(ranks, 9);
}

// The order of arrival is what decides, so each is tried: a rank of either job may be the late one.
TEST_F(Startup, TwoJobsWithNoIdGetTheirOwnSumsOrAnError) {
  std::array order{0, 1, 2, 3};
  do {
    const SharedCounter arrived;
    Processes ranks(4, [&](int index) {
      const int job = order[index] / 2 + 1;
      int sum = job;
      arrived.await(index);
      try {
        std::jthread next([&] {
          std::this_thread::sleep_for(20ms);
          arrived.add();
        });
        join(order[index] % 2, 2, 1s)->allreduce(&sum, 1);
        EXPECT_EQ(sum, 2 * job);
      } catch (const IoException& error) {
        EXPECT_THAT(error.what(), ContainsRegex("Two live processes|Timed out"));
      }
    });
    expectSuccess(ranks, 4);
  } while (std::next_permutation(order.begin() + 1, order.end()));
}

TEST(JobIdentity, OnlyProcessesThatHaveNotMetWaitForASecondJob) {
  std::vector<Record> table{withJobIdentity({}), withJobIdentity({})};
  EXPECT_EQ(waitForSecondClaims(table), 0s);
  table[1].jobId++;
  const Clock::duration alike = waitForSecondClaims(table);
  EXPECT_GT(alike, 0s);
  table[1].commandLine++;
  EXPECT_GE(waitForSecondClaims(table), std::max<Clock::duration>(alike, 1s));

  table[0].endpoint.id = 7;
  rememberJob(table);
  const uint32_t agreed = withJobIdentity({}).jobId;
  EXPECT_NE(agreed, table[0].jobId);
  Processes child(1, [&](int) {
    EXPECT_NE(withJobIdentity({}).jobId, agreed);
    rememberJob(table);
    EXPECT_EQ(withJobIdentity({}).jobId, agreed);
  });
  EXPECT_EQ(child.wait(0), 0);
}

TEST_F(Startup, TwoClaimsToOneRankFailEverybody) {
  for (const int twice : {0, 1, 2}) {
    expectErrors(
        {0, 1, 2, twice}, [&](int rank) { join(rank, 4); },
        HasSubstr("Two live processes claim to be rank " + std::to_string(twice)));
  }
}

TEST_F(Startup, RanksThatDisagreeOnTheSizeAllHearOfIt) {
  expectErrors(
      {0, 1, 2}, [&](int rank) { join(rank, rank == 1 ? 4 : 3); },
      ContainsRegex("disagree on the number of ranks: rank . .* has [34] and rank"));
}

TEST_F(Startup, RanksWithDifferentSecretsBothHearOfIt) {
  const auto start = [&](int rank) {
    ::setenv("REGLOO_SECRET", rank == 0 ? "swordfish" : "marlin", 1);
    join(rank, 2);
  };
  expectErrors({0, 1}, start,
               AllOf(HasSubstr("same REGLOO_SECRET"), Not(HasSubstr("Timed out")),
                     Not(HasSubstr("swordfish"))));
}

TEST_F(Startup, RanksWithOneSecretMeet) {
  Processes ranks(3, [&](int rank) {
    ::setenv("REGLOO_SECRET", "swordfish", 1);
    expectSumWorks(join(rank, 3));
  });
  expectSuccess(ranks, 3);
}

TEST_F(Startup, ATimeoutListsExactlyTheRanksThatNeverArrived) {
  const std::map<std::vector<int>, std::string> cases{{{0, 1, 3, 4, 5, 7}, "rank 2, rank 6."},
                                                      {{1, 2, 3, 5, 6, 7}, "rank 0, rank 4."}};
  for (const auto& [present, missing] : cases) {
    startIncompleteRun(8).reset();
    std::vector<std::string> old;
    std::ranges::transform(present, std::back_inserter(old),
                           [&](int rank) { return notice(rank); });
    // The others wait longer, and hear from the one that gives up.
    const auto start = [&, &present = present](int rank) {
      for (size_t index = 0; rank == 5 && index < present.size(); index++) {
        if (present[index] != 5) {
          awaitNewOwner(present[index], old[index]);
        }
      }
      join(rank, 8, rank == 5 ? 2s : kPatience);
    };
    expectErrors(present, start,
                 AllOf(HasSubstr("Timed out"), HasSubstr("Never arrived: " + missing)));
  }
}

TEST(Outage, ARankPostsAgainAsSoonAsTheStoreIsBack) {
  /// Loses everything when it is first asked for rank 0, and ends start-up the second time.
  struct Restarting : gloo::rendezvous::HashStore, gloo::ReusableKeys {
    gloo::ReusableKeys* reusableKeys() override { return this; }
    void replace(const std::string& /*key*/, const std::vector<char>& /*data*/) override {
      posted = true;
    }
    void removeIf(const std::string& /*key*/, const std::vector<char>& /*data*/) override {}
    std::vector<char> peek(const std::string& key, milliseconds /*patience*/) override {
      if (key != "0") {
        return {};
      }
      if (std::exchange(restarted, true)) {
        throw IoException(posted ? "posted" : "lost");
      }
      posted = false;
      throw gloo::StoreUnreachable("restarting");
    }
    bool posted = false;
    bool restarted = false;
  } store;
  EXPECT_THAT(errorOf<IoException>([&] { joinOn(store, 1, 2); }), HasSubstr("posted"));
}

/// A user's store, with nothing but the three calls.
class PlainStore : public Store {
 public:
  enum class Reuse : uint8_t { Throws, Overwrites, Ignores };
  explicit PlainStore(Reuse reuse) : reuse_(reuse) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    if (reuse_ == Reuse::Overwrites) {
      inner_.reusableKeys()->replace(key, data);
    } else if (inner_.get(key).empty()) {
      inner_.set(key, data);
    } else if (reuse_ == Reuse::Throws) {
      throw std::logic_error("duplicate");
    }
  }
  std::vector<char> get(const std::string& key) override { return inner_.get(key); }
  void wait(const std::vector<std::string>& keys) override { inner_.wait(keys); }

 private:
  Reuse reuse_;
  gloo::rendezvous::HashStore inner_;
};

TEST(OwnStore, OneThatOverwritesServesRunAfterRun) {
  PlainStore store(PlainStore::Reuse::Overwrites);
  onThreads(5, [&](int rank) {
    std::vector<Context> contexts;
    for (int round = 0; round < 4; round++) {
      expectSumWorks(contexts.emplace_back(joinOn(store, rank, 5)));
    }
  });
}

TEST(OwnStore, OneWithNoTimedWaitIsNotAskedForRanksThatAreMissing) {
  struct Untimed : PlainStore {
    Untimed() : PlainStore(Reuse::Throws) {}
    void wait(const std::vector<std::string>& keys) override {
      if (keys.front().ends_with('3') || keys.front().ends_with('7')) {
        ADD_FAILURE() << "this would never return";
        throw IoException("missing");
      }
      PlainStore::wait(keys);
    }
  } plain;
  gloo::rendezvous::PrefixStore store("job", plain);
  const std::array present{0, 1, 2, 4, 5, 6};
  onThreads(present.size(), [&](int index) {
    EXPECT_THAT(errorOf<IoException>(
                    [&] { joinOn(store, present[index], 8, index == 0 ? 1s : kPatience); }),
                HasSubstr("Never arrived: rank 3. Not all of ranks 5 to 7 arrived."));
  });
}

TEST(OwnStore, AnyOtherNeedsARunIdAndSaysSo) {
  for (const auto reuse : {PlainStore::Reuse::Throws, PlainStore::Reuse::Ignores}) {
    PlainStore store(reuse);
    onThreads(3, [&](int rank) {
      expectSumWorks(joinOn(store, rank, 3));
      EXPECT_THAT(errorOf<std::exception>([&] { joinOn(store, rank, 3); }),
                  ContainsRegex("run id.*a fresh prefix, or a set that overwrites"));
      expectSumWorks(joinOn(store, rank, 3, kPatience, "second"));
    });
  }
}

}  // namespace
}  // namespace regloo::test
