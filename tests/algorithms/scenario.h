#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "algorithms/verify/checker.h"
#include "algorithms/verify/simulator.h"

namespace regloo {

enum class Placement : uint8_t {
  OneHost,
  OnePerHost,
  Consecutive,  ///< `ranksPerHost` to a host, and the remainder on the last.
  RoundRobin,   ///< As many hosts, dealt in turn.
  Scattered,    ///< As many hosts at most, at random, so their sizes differ.
};

/// A call, and the group that makes it.
struct Scenario {
  gloo::CollectiveKind collective = gloo::CollectiveKind::Allreduce;
  gloo::AlgorithmKind algorithm = gloo::AlgorithmKind::Auto;
  int size = 1;
  size_t count = 0;        ///< Uneven counts are drawn from 0 to this, with many zeros.
  size_t elementSize = 4;  ///< If the type is opaque.
  gloo::DataType type = gloo::DataType::Opaque;
  gloo::Op op = gloo::Op::Sum;
  int root = 0;
  int radix = 2;
  size_t segmentBytes = 0;
  size_t segments = 0;  ///< Replaces the plan's, if not 0.
  int batches = 1;      ///< Then there are that many for each of these.
  bool glooSemantics = false;
  Placement placement = Placement::OneHost;
  int ranksPerHost = 4;
  bool sharedMemory = true;
  bool oversubscribed = false;
  int linkBudget = std::numeric_limits<int>::max();
  gloo::Compression compression = gloo::Compression::Auto;

  std::string describe() const;
};

/// What the schedules of a scenario cost, each at its worst rank or host.
struct Costs {
  size_t sentBytes = 0;
  size_t receivedBytes = 0;
  size_t networkBytes = 0;  ///< Into or out of a host, whichever is more.
  size_t totalBytes = 0;    ///< Sent by all ranks together.
  size_t messages = 0;      ///< Sent.
  size_t peers = 0;
  size_t scratchBytes = 0;
};

/// The calls that the ranks of a scenario make, each with only what that rank knows.
class Ranks {
 public:
  explicit Ranks(const Scenario& scenario);
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  const std::vector<gloo::Call>& calls() const { return calls_; }
  const Plan& plan() const { return plan_; }
  const Topology& topology() const { return topology_; }
  void build(int rank, size_t segment, Schedule& schedule) const {
    buildSchedule(calls_[rank], topology_, plan_, rank, segment, schedule);
  }

  Findings check() const;
  Costs costs() const;
  Prediction simulate(const Cluster& cluster) const {
    const auto build = [this](auto&&... arguments) { this->build(arguments...); };
    const gloo::Call& call = calls_[0];
    return regloo::simulate({plan_.segments, call.elementSize, build, partialSizeOf(call, plan_)},
                            topology_, cluster);
  }

 private:
  Topology topology_;
  std::vector<std::vector<size_t>> counts_;
  std::vector<std::vector<size_t>> receiveCounts_;
  std::vector<gloo::Call> calls_;
  Plan plan_{};
};

std::vector<gloo::CollectiveKind> allCollectives();

/// One scenario for each algorithm of each collective, `Auto` included.
std::vector<Scenario> allAlgorithms();

}  // namespace regloo
