// Statistics, the log, and surveys of running jobs.

#include "gloo/gloo.h"
#include "gloo/status.h"
#include "tests/engine/victims.h"
#include "tests/support/hosts.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using testing::_;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

using Stats = WiringTest;

TEST_P(Stats, CountCallsAndBytesByKindAndByPeerOnEveryPath) {
  runProcesses(2, GetParam(), [](const Context& parent) {
    const Context world = parent->split(0, 0);
    const int other = 1 - world->rank;
    for (int round = 0; round < 100; round++) {
      expectSumWorks(world, 2);
      std::array<char, 10> message{};
      world->send(message.data(), 5, other);
      world->recv(message.data(), message.size(), other);
    }
    expectSumWorks(world, 1000000);
    const gloo::Stats stats = world->stats();
    EXPECT_THAT(stats.calls,
                ElementsAre(FieldsAre("allreduce", 101, 4000800, _), FieldsAre("send", 100, 500, _),
                            FieldsAre("recv", 100, 500, _)));
    EXPECT_THAT(stats.peers,
                ElementsAre(FieldsAre(other, world->linkTo(other), _, 4001300, 4001300, _)));
    world->barrier();
  });
}

REGLOO_ON_WIRINGS(Stats, Wiring::Shm, Wiring::Tcp);

TEST(SlowCall, IsLoggedOnceThroughTheCallbackAndItsWaitIsCounted) {
  const SharedCounter logged;
  runProcesses(2, Wiring::Shm, [&](const Context& world) {
    if (world->rank == 1) {
      logged.await(1);
      world->barrier();
      return world->barrier();
    }
    std::vector<std::string> lines;
    gloo::setLogCallback([&](gloo::LogLevel level, const std::string& message) {
      EXPECT_EQ(level, gloo::LogLevel::WARN);
      lines.push_back(message);
      logged.add();
    });
    world->setTimeout(8s);
    const gloo::Work first = world->barrierAsync();
    EXPECT_THAT(noticesOf([&] { world->barrier(); }), ElementsAre());
    first.wait();
    gloo::setLogCallback({});
    EXPECT_THAT(lines,
                ElementsAre(ContainsRegex("barrier.* on rank 0 .* has waited .* for rank 1")));
    EXPECT_GE(world->stats().calls.at(0).waited, 2s);
    EXPECT_GE(world->stats().peers.at(0).waited, 2s);
  });
}

TEST(SlowCall, MayBeAShrink) {
  const SharedCounter logged;
  runProcesses(2, Wiring::Shm, [&](const Context& world) {
    if (world->rank == 1) {
      logged.await(1);
      world->shrink();
      return;
    }
    gloo::setLogCallback([&](gloo::LogLevel /*level*/, const std::string& message) {
      EXPECT_THAT(message, ContainsRegex("shrink on rank 0 .* has waited .* for rank 1"));
      logged.add();
    });
    world->setTimeout(8s);
    world->shrink();
    gloo::setLogCallback({});
    EXPECT_EQ(logged.value(), 1);
  });
}

// The hosts keep it from finding the jobs of other tests.
TEST(Survey, AsksRanksOnAllHostsWhileTheyAreStuckAndLeavesThemUnharmed) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(2);
  const TempDirectory directory;
  const SharedCounter stage;
  Processes ranks(4, [&](int rank) {
    hosts.enter(rank % 2);
    ::setenv("REGLOO_IFNAME", Hosts::kInterface, 1);
    ::setenv("REGLOO_SECRET", "word", 1);
    const Context world = gloo::connect(
        {rank, 4, "file://" + directory.path().string(), "auto", 2 * kPatience, "id"});
    const Context part = world->split(rank / 2, -rank);
    const gloo::Work work = rank == 0 ? part->barrierAsync() : gloo::Work();
    stage.add();
    stage.await(5);
    rank == 0 ? work.wait() : part->barrier();
    expectSumWorks(world);
  });
  stage.await(4);
  ranks.stop(3);
  Processes observers(2, [&](int observer) {
    hosts.enter(0);
    if (observer == 1) {
      ASSERT_EQ(::setuid(65534), 0);
      return [] { EXPECT_TRUE(gloo::surveyJobs().empty()); }();
    }
    std::vector<gloo::JobStatus> jobs;
    eventually("the running ranks have answered", [&] {
      jobs = gloo::surveyJobs();
      return std::ranges::count(jobs.at(0).ranks, "", &gloo::RankStatus::silence) == 3;
    });
    ASSERT_EQ(jobs.size(), 1);
    EXPECT_THAT(jobs[0].ranks[0].calls,
                ElementsAre(FieldsAre(HasSubstr("barrier"), _, ElementsAre(1))));
    EXPECT_EQ(jobs[0].ranks[1].host, Hosts::name(1));
    EXPECT_TRUE(jobs[0].ranks[1].calls.empty());
    EXPECT_THAT(jobs[0].ranks[3].silence, HasSubstr("does not answer"));
  });
  EXPECT_EQ(observers.wait(0), 0);
  EXPECT_EQ(observers.wait(1), 0);
  ranks.signal(3, SIGCONT);
  stage.add();
  for (int rank = 0; rank < 4; rank++) {
    EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
  }
}

}  // namespace
}  // namespace regloo::test
