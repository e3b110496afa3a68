// Schedules broken on purpose.

#include "algorithms/verify/checker.h"

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/algorithms/scenario.h"

namespace regloo {
namespace {

using enum gloo::AlgorithmKind;
using enum gloo::CollectiveKind;
using testing::HasSubstr;

struct Line {
  std::vector<Operand> sources;
  std::vector<Operand> destinations;
  size_t count = 4;
  bool trails = false;
};
using Round = std::vector<Line>;
using Program = std::vector<Round>;

/// The checker's complaint about one program for each rank, or else "accepted".
std::string verdict(const Scenario& scenario, const std::vector<Program>& programs) {
  try {
    const auto source = [&](int rank, size_t /*segment*/, Schedule& into) {
      for (const Round& round : programs[rank]) {
        for (const Line& line : round) {
          into.add(line.count, line.sources, line.destinations);
          if (line.trails) {
            into.trail();
          }
        }
        into.endRound();
      }
    };
    const Ranks ranks(scenario);
    checkSchedules(ranks.calls(), 1, source, ranks.plan().partialSums);
  } catch (const ScheduleFault& fault) {
    return fault.what();
  }
  return "accepted";
}

std::vector<Program> programsOf(const Scenario& scenario) {
  const Ranks group(scenario);
  std::vector<Program> programs(scenario.size);
  Schedule schedule;
  for (int rank = 0; rank < scenario.size; rank++) {
    group.build(rank, 0, schedule);
    for (size_t index = 0; index < schedule.roundCount(); index++) {
      Round& round = programs[rank].emplace_back();
      for (const Step& step : schedule.round(index)) {
        const auto sources = schedule.sources(step);
        const auto destinations = schedule.destinations(step);
        round.push_back({{sources.begin(), sources.end()},
                         {destinations.begin(), destinations.end()},
                         step.count,
                         step.trailsPrevious});
      }
    }
  }
  return programs;
}

TEST(BrokenPartialSums, AreRejected) {
  const Scenario ring{.algorithm = Ring,
                      .size = 4,
                      .count = 16,
                      .type = gloo::DataType::Int32,
                      .op = gloo::Op::Avg};
  const auto complaint = [&](auto change) {
    std::vector<Program> programs = programsOf(ring);
    change(programs[0][1][1]);  // It adds rank 0's input to a sum of two.
    return verdict(ring, programs);
  };
  EXPECT_EQ(complaint([](Line& /*add*/) {}), "accepted");
  EXPECT_THAT(complaint([](Line& add) { add.sources[1].partial = 3; }),
              HasSubstr("miscounts the ranks in a sum of 2"));
  EXPECT_THAT(complaint([](Line& add) { add.destinations[0].partial = 0; }),
              HasSubstr("miscounts the ranks in a sum of 3"));
  EXPECT_THAT(complaint([](Line& add) { add.destinations[0].kind = Operand::Scratch; }),
              HasSubstr("memory of another width"));
}

/// A right allreduce between two ranks, for each test to break in its own way.
class BrokenExchange : public testing::Test {
 protected:
  Program& program(int rank) { return programs_[rank]; }
  Line& send(int rank) { return programs_[rank][0][0]; }
  Line& add(int rank) { return programs_[rank][0][1]; }
  std::string complaint() const { return verdict({.size = 2, .count = 4}, programs_); }

 private:
  std::vector<Program> programs_{
      {{{{input(0)}, {peer(1)}}, {{input(0), peer(1)}, {output(0)}, 4, true}}},
      {{{{input(0)}, {peer(0)}}, {{peer(0), input(0)}, {output(0)}, 4, true}}}};
};

TEST_F(BrokenExchange, IsAcceptedUnbroken) {
  EXPECT_EQ(complaint(), "accepted");
}

TEST_F(BrokenExchange, OperandsInAnotherOrder) {
  add(1).sources = {input(0), peer(0)};
  EXPECT_THAT(complaint(), HasSubstr("rank 1 ends with another expression"));
}

TEST_F(BrokenExchange, ContributionMissing) {
  add(0).sources = {peer(1)};
  EXPECT_THAT(complaint(), HasSubstr("rank 0 ends without each contribution exactly once"));
}

TEST_F(BrokenExchange, ContributionTwice) {
  add(0).sources.push_back(input(0));
  EXPECT_THAT(complaint(), HasSubstr("rank 0 ends without each contribution exactly once"));
}

TEST_F(BrokenExchange, OverwritesWhatItSendsOnlyWhenInPlace) {
  add(0).trails = false;
  EXPECT_THAT(complaint(), HasSubstr("overlaps"));
}

TEST_F(BrokenExchange, ReadsAnInputThatTheOutputHasReplaced) {
  program(0) = {{{{input(0)}, {peer(1)}}, {{peer(1)}, {output(0)}, 4, true}},
                {{{input(0), output(0)}, {output(0)}}}};
  EXPECT_THAT(complaint(), HasSubstr("exactly once"));
}

TEST_F(BrokenExchange, OutOfBounds) {
  add(0).destinations = {output(1)};
  EXPECT_THAT(complaint(), HasSubstr("out of bounds"));
}

TEST_F(BrokenExchange, ReadsUnwrittenScratch) {
  send(0).sources = {scratch(0)};
  EXPECT_THAT(complaint(), HasSubstr("never written"));
}

TEST_F(BrokenExchange, LeavesTheOutputUnwritten) {
  add(0).destinations = {scratch(0)};
  EXPECT_THAT(complaint(), HasSubstr("output unwritten"));
}

TEST_F(BrokenExchange, WritesTheInput) {
  add(0).destinations = {input(0)};
  EXPECT_THAT(complaint(), HasSubstr("writes the input"));
}

TEST_F(BrokenExchange, SwapsHalvesOfTheResult) {
  add(0).destinations = {scratch(0)};
  program(0).push_back({{{scratch(0)}, {output(2)}, 2}, {{scratch(2)}, {output(0)}, 2}});
  EXPECT_THAT(complaint(), HasSubstr("wrong position"));
}

TEST_F(BrokenExchange, AddsDifferentPositions) {
  program(0).push_back({{{output(0), output(2)}, {scratch(0)}, 2}});
  EXPECT_THAT(complaint(), HasSubstr("different positions"));
}

TEST_F(BrokenExchange, LengthsDiffer) {
  send(0).count = add(0).count = 3;
  EXPECT_THAT(complaint(), HasSubstr("another length"));
}

TEST_F(BrokenExchange, MessageNeverReceived) {
  add(0).sources = {input(0)};
  EXPECT_THAT(complaint(), HasSubstr("never received"));
}

TEST_F(BrokenExchange, MessageNeverSent) {
  program(0).push_back({{{peer(1)}, {scratch(0)}}});
  EXPECT_THAT(complaint(), HasSubstr("never sends"));
}

TEST_F(BrokenExchange, BothSendBeforeTheyReceive) {
  for (const int rank : {0, 1}) {
    add(rank).trails = false;
    program(rank) = {{send(rank)}, {add(rank)}};
  }
  EXPECT_THAT(complaint(), HasSubstr("deadlocks"));
}

TEST_F(BrokenExchange, EachForwardsWhatTheOtherSends) {
  program(0) = {{{{peer(1)}, {output(0), peer(1)}}}};
  program(1) = {{{{peer(0)}, {output(0), peer(0)}}}};
  EXPECT_THAT(complaint(), HasSubstr("deadlocks"));
}

TEST_F(BrokenExchange, MalformedSteps) {
  send(0).destinations = {peer(1), peer(1)};
  EXPECT_THAT(complaint(), HasSubstr("peer twice"));
  send(0).destinations = {peer(0)};
  EXPECT_THAT(complaint(), HasSubstr("not another rank"));
  send(0).destinations = {};
  EXPECT_THAT(complaint(), HasSubstr("lacks a source or a destination"));
  send(0) = {{input(0), input(0)}, {peer(1)}};
  EXPECT_THAT(complaint(), HasSubstr("no local first destination"));
  send(0) = {{input(0)}, {peer(1)}, 4, true};
  EXPECT_THAT(complaint(), HasSubstr("trails no send"));
}

TEST(Checker, AMulticastWaitsForAllItsReceivers) {
  // Rank 2 turns to the root only after rank 1 has had everything.
  const Scenario broadcast{.collective = Broadcast, .size = 3, .count = 4};
  std::vector<Program> programs{{{{{input(0)}, {output(0), peer(1), peer(2)}}}},
                                {{{{peer(0)}, {output(0)}}}, {{{}, {peer(2)}, 0}}},
                                {{{{peer(1)}, {}, 0}}, {{{peer(0)}, {output(0)}}}}};
  EXPECT_THAT(verdict(broadcast, programs), HasSubstr("deadlocks"));
  programs[0] = {{{{input(0)}, {output(0), peer(1)}}, {{input(0)}, {peer(2)}}}};
  EXPECT_EQ(verdict(broadcast, programs), "accepted");
}

TEST(Checker, ScratchDoesNotOutliveItsSegment) {
  const auto throughScratch = [](int /*rank*/, size_t segment, Schedule& schedule) {
    schedule.add(4, {segment == 0 ? input(0) : scratch(0)},
                 {segment == 0 ? scratch(0) : output(0)});
    schedule.endRound();
  };
  EXPECT_THROW(checkSchedules(Ranks({.count = 4}).calls(), 2, throughScratch), ScheduleFault);
}

TEST(Checker, ABarrierNeedsAllItsRounds) {
  const Scenario barrier{.collective = Barrier, .algorithm = RecursiveDoubling, .size = 8};
  std::vector<Program> programs = programsOf(barrier);
  EXPECT_EQ(verdict(barrier, programs), "accepted");
  for (Program& program : programs) {
    program.pop_back();
  }
  EXPECT_THAT(verdict(barrier, programs), HasSubstr("rank 0 can finish before rank 4"));
}

TEST(Checker, GloosRulesNeedAcknowledgements) {
  Scenario broadcast{.collective = Broadcast, .size = 3, .count = 4};
  const std::vector<Program> eager = programsOf(broadcast);
  broadcast.glooSemantics = true;
  EXPECT_THAT(verdict(broadcast, eager), HasSubstr("rank 0 can finish before"));
}

/// Changes one step in each of several ways, expecting a complaint every time.
void expectEveryChangeRejected(const Scenario& scenario, std::vector<Program>& programs,
                               Line& line) {
  const Line original = line;
  const auto expectRejected = [&] {
    EXPECT_NE(verdict(scenario, programs), "accepted") << scenario.describe();
    line = original;
  };
  line = {{}, {}, 0};
  expectRejected();
  line.count--;
  expectRejected();
  for (size_t index = 0; index < original.sources.size(); index++) {
    line.sources[index].index++;
    expectRejected();
  }
  for (size_t index = 0; index < original.destinations.size(); index++) {
    line.destinations[index].index++;
    expectRejected();
  }
}

TEST(Checker, RejectsAnyOneChangeToAnAllreduce) {
  for (const gloo::AlgorithmKind algorithm : gloo::algorithmsFor(Allreduce)) {
    const Scenario scenario{.algorithm = algorithm,
                            .size = 7,
                            .count = 100,
                            .radix = 3,
                            .placement = Placement::RoundRobin};
    std::vector<Program> programs = programsOf(scenario);
    ASSERT_EQ(verdict(scenario, programs), "accepted");
    for (Program& program : programs) {
      for (Round& round : program) {
        for (Line& line : round) {
          expectEveryChangeRejected(scenario, programs, line);
        }
      }
    }
  }
}

}  // namespace
}  // namespace regloo
