// Jobs on networks that drop, reset or crawl.

#include <thread>

#include "gloo/connect.h"
#include "tests/engine/victims.h"
#include "tests/support/certificates.h"
#include "tests/support/hosts.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::IoException;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

class NetworkFault : public testing::Test {
 protected:
  void SetUp() override {
    REGLOO_SKIP_WITHOUT_HOSTS();
    hosts_.emplace(2);
  }

  /// Runs the lower half of the ranks on the first host. `body` begins when all have connected and
  /// `strike` has returned, and `heal` runs beside it. The `victims` must be killed.
  void run(
      int size, const std::function<void()>& strike, const std::function<void(Context&)>& body,
      const std::function<void()>& heal = [] {}, const std::set<int>& victims = {}) {
    const TempDirectory directory;
    const SharedCounter stage;
    Processes ranks(size, [&](int rank) {
      hosts_->enter(2 * rank / size);
      ::setenv("REGLOO_IFNAME", Hosts::kInterface, 1);
      if (certificates_) {
        certificates_->choose();
      }
      Context world = gloo::connect({rank, size, "file://" + directory.path().string(),
                                     certificates_ ? "tls" : "auto", kPatience, "id"});
      expectSumWorks(world);
      stage.add();
      stage.await(size + 1);
      body(world);
    });
    stage.await(size);
    strike();
    stage.add();
    heal();
    for (int rank = 0; rank < size; rank++) {
      EXPECT_EQ(ranks.wait(rank), victims.contains(rank) ? 128 + SIGKILL : 0) << "rank " << rank;
    }
  }

  std::optional<Hosts> hosts_;
  std::optional<Certificates> certificates_;  ///< With them, ranks use TLS.
};

TEST_F(NetworkFault, TheLastBroadcastOutlastsAnOutageHoweverItsRootEnds) {
  const std::vector<std::function<void(Context&)>> endings{
      [](Context& world) { world.reset(); },
      [](Context& world) { world->closeConnections(), ::_exit(0); },
      [](Context& /*world*/) { std::exit(0); }};  // NOLINT(concurrency-mt-unsafe)
  for (const auto& end : endings) {
    const SharedCounter sent;
    const auto body = [&](Context& world) {
      std::vector<char> data(1000, world->rank == 0 ? 1 : 0);
      world->broadcast(data.data(), data.size(), 0);
      EXPECT_EQ(std::ranges::count(data, 1), data.size());
      if (world->rank == 0) {
        sent.add();
        end(world);
      }
    };
    // Long enough for the receiver to ask after the call, which a closed socket answers by a reset.
    const auto heal = [&] {
      sent.await(1);
      std::this_thread::sleep_for(1500ms);
      hosts_->rejoin(1);
    };
    run(
        2, [&] { hosts_->isolate(1); }, body, heal);
  }
}

TEST_F(NetworkFault, ClosingWaitsForADeadHostOnlyAsLongAsTheTimeout) {
  const SharedCounter closed;
  run(
      2, [&] { hosts_->isolate(1); },
      [&](Context& world) {
        if (world->rank == 0) {
          world->setTimeout(300ms);
          world->send("x", 1, 1);
          EXPECT_THAT(noticesOf([&] { world.reset(); }),
                      ElementsAre(HasSubstr("not acknowledged")));
          closed.add();
        }
        closed.await(1);
        ::_exit(HasFailure() ? 1 : 0);
      });
}

TEST_F(NetworkFault, OnlyOneSideGoesOnBehindAFirewallThatResets) {
  for (const int size : {2, 4}) {
    const SharedCounter done;
    run(
        size, [&] { hosts_->isolateWithResets(1); },
        [&](Context& world) {
          world->setTimeout(4s);
          EXPECT_THROW(expectSumWorks(world), IoException);
          if (2 * world->rank < size) {
            const Context rest = world->shrink();
            EXPECT_EQ(rest->size, size / 2);
            expectSumWorks(rest);
          } else {
            EXPECT_THAT(errorOf<IoException>([&] { world->shrink(); }),
                        HasSubstr("so the rest may go on without it"));
          }
          done.add();
          done.await(size);
        });
    hosts_->rejoin(1);
  }
}

TEST_F(NetworkFault, ShrinkOutlastsAFirewallThatResetsForAMoment) {
  const SharedCounter failed;
  const auto body = [&](Context& world) {
    world->setTimeout(2s);
    EXPECT_THROW(expectSumWorks(world), IoException);
    failed.add();
    world->setTimeout(kPatience);
    const Context rest = world->shrink();
    EXPECT_EQ(rest->size, 2);
    expectSumWorks(rest);
  };
  const auto heal = [&] {
    failed.await(2);
    std::this_thread::sleep_for(300ms);
    hosts_->rejoin(1);
  };
  run(
      2, [&] { hosts_->isolateWithResets(1); }, body, heal);
}

TEST_F(NetworkFault, ASideThatWasLeftOutDoesNotGoOnWhenTheOtherHasFinished) {
  const SharedCounter stage;
  const auto body = [&](Context& world) {
    if (world->rank == 0) {
      world->setTimeout(2s);
      EXPECT_EQ(world->shrink()->size, 1);
      stage.add();
      ::_exit(HasFailure() ? 1 : 0);
    }
    stage.await(2);
    EXPECT_THROW(world->barrier(), IoException);
    world->setTimeout(2s);
    EXPECT_THAT(errorOf<IoException>([&] { world->shrink(); }), HasSubstr("without it"));
  };
  run(
      2, [&] { hosts_->isolate(1); }, body,
      [&] {
        stage.await(1);
        hosts_->rejoin(1);
        stage.add();
      });
}

TEST_F(NetworkFault, AConnectionThatIsResetInMidCallIsNamedAsSuchAndCostsNoRank) {
  hosts_->slowDown(1, "50mbit");  // So that bytes are nearly always on their way.
  constexpr size_t kFailed = 1000000000;
  for (const int size : {2, 4}) {
    const SharedCounter sums;
    const SharedCounter calm;
    const auto body = [&](Context& world) {
      EXPECT_THAT(errorOf<IoException>([&] {
                    for (;; sums.add()) {
                      expectSumWorks(world, 500000);
                    }
                  }),
                  HasSubstr("Its process is running, so the connection was broken"));
      sums.add(kFailed);
      calm.await(1);
      const Context rest = world->shrink();
      EXPECT_EQ(rest->size, size);
      expectSumWorks(rest);
      rest->barrier();
    };
    // A reset that happens to lose nothing goes unnoticed.
    const auto resetUntilItShows = [&] {
      for (sums.await(size); sums.value() < kFailed;) {
        hosts_->resetBusiestConnection(0);
        sums.await(std::min(sums.value() + size_t{3} * size, kFailed));
      }
      calm.add();
    };
    run(
        size, [] {}, body, resetUntilItShows);
    hosts_->rejoin(0);
  }
}

// No end knows of the break until it sends.
class UnseenBreak : public NetworkFault, public testing::WithParamInterface<std::string> {
 protected:
  /// A link that has carried a few MiB has stripes.
  void run(size_t countBefore, const std::function<void(Context&)>& body) {
    if (GetParam().starts_with("Tls")) {
      certificates_.emplace();
    }
    const SharedCounter stage;
    const auto strike = [&] {
      stage.await(2);
      // Idle, and with nothing left to acknowledge.
      for (const int host : {0, 1}) {
        hosts_->shell(host, R"(while ss -Hti state established |
            grep -qE 'unacked|last(snd|rcv):[0-9]{1,2} '; do sleep 0.02; done)");
      }
      hosts_->forgetConnections(0, /*resets=*/GetParam().ends_with("Reset"));
      stage.add();
    };
    const auto pauseAndGoOn = [&](Context& world) {
      expectSumWorks(world, countBefore);
      stage.add();
      stage.await(3);
      body(world);
    };
    NetworkFault::run(
        2, [] {}, pauseAndGoOn, strike);
    hosts_->rejoin(0);
  }
};

TEST_P(UnseenBreak, IsMendedWhenBothEndsSend) {
  for (const size_t countBefore : {100000, 4000000}) {
    run(countBefore, [&](Context& world) {
      expectSumWorks(world, 1000000);
      expectSumWorks(world);
    });
  }
}

TEST_P(UnseenBreak, IsMendedByASenderThatIsClosing) {
  for (const int root : {0, 1}) {
    const SharedCounter closed;
    run(100000, [&](Context& world) {
      std::vector<char> data(1000, world->rank == root ? 1 : 0);
      world->broadcast(data.data(), data.size(), root);
      EXPECT_EQ(std::ranges::count(data, 1), data.size());
      if (world->rank == root) {
        EXPECT_THAT(noticesOf([&] { world.reset(); }), ElementsAre());
        closed.add();
      }
      closed.await(1);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(, UnseenBreak,
                         testing::Values("TcpReset", "TcpDrop", "TlsReset", "TlsDrop"),
                         [](const auto& test) { return test.param; });

// `ss -K` resets both ends, and the lifelines too.
TEST_F(NetworkFault, ConnectionsThatBreakWhileIdleAreOpenedAgainUnnoticed) {
  const SharedCounter stage;
  const auto body = [&](Context& world) {
    for (size_t round = 0; round < 3; round++) {
      stage.add();
      stage.await(5 * (round + 1));
      expectSumWorks(world, round == 1 ? 1000000 : 1);
    }
  };
  const auto breakAll = [&] {
    for (size_t round = 0; round < 3; round++) {
      stage.await(5 * round + 4);
      hosts_->shell(static_cast<int>(round % 2), "ss -HKt state established >/dev/null");
      stage.add();
    }
  };
  run(
      4, [] {}, body, breakAll);
}

TEST_F(NetworkFault, ADeathCanStillBeProvedAfterSuchABreak) {
  const SharedCounter mended;
  const auto body = [&](Context& world) {
    mended.await(1);
    if (world->rank == 0) {
      std::raise(SIGKILL);
    }
    EXPECT_THROW(world->barrier(), IoException);
    EXPECT_EQ(world->shrink()->size, 1);
  };
  // Each of the two connections is proven once both ends have sent and read a hello and an answer.
  // A process that dies with the answer unread resets the connection, which proves nothing.
  const auto awaitBoth = [&] {
    for (const int host : {0, 1}) {
      hosts_->shell(host, R"sh(two='([2-9]|[0-9]{2,})'
          until [ "$(ss -HtiO state established |
            grep -cE "^0 .*data_segs_out:$two data_segs_in:$two ")" = 2 ]; do :; done)sh");
    }
  };
  const auto breakAll = [&] {
    awaitBoth();
    hosts_->shell(0, "ss -HKt state established >/dev/null");
    awaitBoth();
    mended.add();
  };
  run(2, [] {}, body, breakAll, {0});
}

TEST_F(NetworkFault, LinksAskTheKernelToKeepThemAlive) {
  const SharedCounter seen;
  run(
      2, [] {}, [&](Context& /*world*/) { seen.await(1); },
      [&] {
        hosts_->shell(0, "ss -Hto state established | grep -q keepalive");
        seen.add();
      });
}

TEST_F(NetworkFault, APathThatDropsLargePacketsIsNamed) {
  const auto strike = [&] {
    hosts_->shell(1,
                  "nft 'table ip path { chain in { type filter hook input priority 0;"
                  " meta length > 1400 drop; }; }'");
  };
  run(2, strike, [&](Context& world) {
    expectSumWorks(world, 1);
    world->setTimeout(2s);
    std::vector<char> data(1 << 20);
    EXPECT_THAT(errorOf<IoException>([&] { world->broadcast(data.data(), data.size(), 0); }),
                HasSubstr(world->rank == 0 ? "the path drops large packets" : "MTU"));
  });
}

// They die with data unread, so their hosts reset the links, just as a firewall would.
TEST_F(NetworkFault, RanksThatDieAreLeftOutEvenIfTheyAreTheLowerHalfOrAMajority) {
  for (const std::set<int>& victims : {std::set{0}, {0, 1}, {0, 1, 2}}) {
    const int size = victims.size() == 1 ? 2 : 4;
    const std::array<SharedCounter, 3> processes;
    const auto body = [&](Context& world) {
      if (victims.contains(world->rank)) {
        processes.at(world->rank).add(::getpid());
        std::raise(SIGSTOP);
      }
      for (const int victim : world->rank == size - 1 ? victims : std::set<int>()) {
        processes.at(victim).await(1);
        const auto process = static_cast<pid_t>(processes.at(victim).value());
        awaitStop(process);
        world->sendAsync("x", 1, victim).waitFor(100ms);
        ::kill(process, SIGKILL);
      }
      EXPECT_THAT(errorOf<IoException>([&] { world->barrier(); }),
                  HasSubstr("probably ended or crashed"));
      const Context rest = world->shrink();
      EXPECT_EQ(rest->size, size - victims.size());
      expectSumWorks(rest);
    };
    run(
        size, [] {}, body, [] {}, victims);
  }
}

// Each transfer takes about 3 s.
class SlowLink : public NetworkFault {
 protected:
  static constexpr size_t kBytes = 1500000;

  void run(int size, const std::function<void(Context&)>& body) {
    NetworkFault::run(
        size, [&] { hosts_->slowDown(0, "4mbit"); },
        [&](Context& world) {
          world->setTimeout(1200ms);
          body(world);
        });
  }
};

TEST_F(SlowLink, ACollectiveThatMovesOutlastsItsTimeout) {
  run(2, [](Context& world) { expectSumWorks(world, kBytes / sizeof(uint32_t)); });
}

TEST_F(SlowLink, SoDoRanksThatOnlyWaitForOthersToFinishIt) {
  run(4, [](Context& world) {
    std::vector<char> data(kBytes, 1);
    std::vector<char> gathered(world->rank == 2 ? kBytes : 0);
    gloo::Context::Counts counts{kBytes, 0, 0, 0};
    world->gatherv(data.data(), counts[world->rank], gathered.data(), counts, 2);
    world->barrier();
    EXPECT_EQ(std::ranges::count(gathered, 1), gathered.size());
  });
}

TEST_F(SlowLink, SoDoMessagesThatAreQueuedBehindEachOther) {
  run(2, [](Context& world) {
    std::vector<std::vector<char>> messages(20, std::vector<char>(kBytes / 20, 1 - world->rank));
    std::vector<gloo::Work> works;
    works.reserve(messages.size());
    for (auto& message : messages) {
      works.push_back(world->rank == 0 ? world->sendAsync(message.data(), message.size(), 1)
                                       : world->recvAsync(message.data(), message.size(), 0));
    }
    std::ranges::for_each(works, &gloo::Work::wait);
    EXPECT_EQ(messages.back().back(), 1);
  });
}

TEST_F(SlowLink, SoDoesAWaitOnOneOfGloosBuffers) {
  run(2, [](Context& world) {
    std::vector<char> data(kBytes, 1 - world->rank);
    const auto buffer = world->createUnboundBuffer(data.data(), data.size());
    world->rank == 0 ? buffer->send(1, 1) : buffer->recv(0, 1);
    EXPECT_TRUE(world->rank == 0 ? buffer->waitSend() : buffer->waitRecv());
    EXPECT_EQ(data.back(), 1);
  });
}

TEST_F(SlowLink, ACallThatStopsMovingTimesOut) {
  const SharedCounter begun;
  const auto body = [&](Context& world) {
    world->setTimeout(1200ms);
    begun.add();
    EXPECT_THAT(errorOf<IoException>([&] { expectSumWorks(world, 10 * kBytes); }),
                AllOf(HasSubstr("Timed out waiting 1200ms"), HasSubstr("stopped answering")));
  };
  NetworkFault::run(
      2, [&] { hosts_->slowDown(0, "4mbit"); }, body,
      [&] {
        begun.await(2);
        std::this_thread::sleep_for(2s);
        hosts_->isolate(1);
      });
}

TEST(Progress, OfLaterCallsDoesNotKeepAStuckOneFromTimingOut) {
  runProcesses(2, Wiring::Shm, [](const Context& world) {
    gloo::Call stuck;
    stuck.tag = 1;
    stuck.timeout = 600ms;
    const gloo::Work work = world->rank == 0 ? world->start(stuck) : gloo::Work();
    EXPECT_THAT(errorOf<IoException>([&] {
                  for (;;) {
                    expectSumWorks(world, 500000);
                  }
                }),
                ContainsRegex("Timed out waiting 600ms.*rank 1 .* has not entered it"));
  });
}

}  // namespace
}  // namespace regloo::test
