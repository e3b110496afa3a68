#include "tests/algorithms/scenario.h"

#include <algorithm>
#include <random>
#include <sstream>

#include "algorithms/catalog.h"

namespace regloo {

using enum gloo::CollectiveKind;

namespace {

std::vector<int> hostsOf(const Scenario& scenario) {
  const int hosts = (scenario.size + scenario.ranksPerHost - 1) / scenario.ranksPerHost;
  std::mt19937 random(scenario.size);
  std::vector<int> hostOfRank;
  int used = 0;
  for (int rank = 0; rank < scenario.size; rank++) {
    int host = 0;
    switch (scenario.placement) {
      case Placement::OneHost: break;
      case Placement::OnePerHost: host = rank; break;
      case Placement::Consecutive: host = rank / scenario.ranksPerHost; break;
      case Placement::RoundRobin: host = rank % hosts; break;
      case Placement::Scattered: host = std::min(used, static_cast<int>(random() % hosts)); break;
    }
    hostOfRank.push_back(host);
    used = std::max(used, host + 1);
  }
  return hostOfRank;
}

/// A table of counts, with a row for each rank that has its own.
std::vector<std::vector<size_t>> drawCounts(const Scenario& scenario) {
  std::mt19937_64 random(scenario.size + scenario.count);
  std::vector<std::vector<size_t>> rows(scenario.collective == Alltoallv ? scenario.size : 1);
  for (std::vector<size_t>& row : rows) {
    for (int rank = 0; rank < scenario.size; rank++) {
      row.push_back(random() % 4 == 0 ? 0 : random() % (scenario.count + 1));
    }
  }
  return rows;
}

template <typename Visit>
void forEachMessage(const Schedule& schedule, Visit visit) {
  for (size_t round = 0; round < schedule.roundCount(); round++) {
    for (const Step& step : schedule.round(round)) {
      for (const Operand to : schedule.destinations(step)) {
        if (to.isPeer()) {
          visit(static_cast<int>(to.index), step);
        }
      }
    }
  }
}

}  // namespace

std::string Scenario::describe() const {
  std::ostringstream text;
  text << gloo::toString(collective) << " " << gloo::toString(algorithm) << " size=" << size
       << " count=" << count << " elementSize=" << elementSize << " type=" << gloo::toString(type)
       << " op=" << gloo::toString(op) << " root=" << root << " radix=" << radix
       << " segmentBytes=" << segmentBytes << " segments=" << segments << " batches=" << batches
       << " glooSemantics=" << glooSemantics << " placement=" << static_cast<int>(placement)
       << " ranksPerHost=" << ranksPerHost << " sharedMemory=" << sharedMemory
       << " oversubscribed=" << oversubscribed << " linkBudget=" << linkBudget;
  return text.str();
}

Ranks::Ranks(const Scenario& scenario)
    : topology_(hostsOf(scenario), scenario.sharedMemory, scenario.oversubscribed,
                scenario.linkBudget),
      counts_(drawCounts(scenario)),
      receiveCounts_(scenario.size),
      calls_(scenario.size) {
  for (int rank = 0; rank < scenario.size; rank++) {
    gloo::Call& call = calls_[rank];
    call.collective = scenario.collective;
    call.algorithm = scenario.algorithm;
    call.type = scenario.type;
    call.compression = scenario.compression;
    call.elementSize =
        call.type == gloo::DataType::Opaque ? scenario.elementSize : sizeOf(call.type);
    call.op = scenario.op;
    call.root = scenario.root;
    call.radix = scenario.radix;
    call.segmentBytes = scenario.segmentBytes;
    call.semantics =
        scenario.glooSemantics ? gloo::Semantics::GlooFunction : gloo::Semantics::Native;
    if (call.collective == Alltoallv) {
      for (const std::vector<size_t>& row : counts_) {
        receiveCounts_[rank].push_back(row[rank]);
      }
      call.counts = counts_[rank].data();
      call.receiveCounts = receiveCounts_[rank].data();
    } else if (call.collective == Gatherv) {
      call.count = counts_[0][rank];
      call.counts = rank == call.root ? counts_[0].data() : nullptr;
    } else if (call.collective == Allgatherv || call.collective == ReduceScatterv) {
      call.counts = counts_[0].data();
    } else {
      call.count = scenario.count;
    }
  }

  plan_ = makePlan(calls_[0], topology_);
  for (const gloo::Call& call : calls_) {
    const Plan plan = makePlan(call, topology_);
    if (plan.algorithm != plan_.algorithm || plan.segments != plan_.segments) {
      throw ScheduleFault("ranks make different plans");
    }
  }
  if (scenario.segments != 0 && scenario.collective != Gatherv &&
      scenario.collective != Alltoallv) {
    plan_.segments = scenario.segments * scenario.batches;
    plan_.batches = scenario.batches;
  }
}

Findings Ranks::check() const {
  const auto source = [this](int rank, size_t segment, Schedule& into) {
    build(rank, segment, into);
  };
  return checkSchedules(calls_, plan_.segments, source, plan_.partialSums);
}

Costs Ranks::costs() const {
  const size_t size = calls_.size();
  const size_t elementSize = calls_[0].elementSize;
  const size_t partialSize = partialSizeOf(calls_[0], plan_);
  std::vector<Costs> ranks(size);
  std::vector<size_t> leaving(size);
  std::vector<size_t> entering(size);
  std::vector<bool> linked(size * size);
  Costs worst;
  Schedule schedule;
  for (int from = 0; from < topology_.size(); from++) {
    for (size_t segment = 0; segment < plan_.segments; segment++) {
      build(from, segment, schedule);
      worst.scratchBytes = std::max(worst.scratchBytes, schedule.scratchCount() * elementSize +
                                                            schedule.wideCount() * partialSize);
      forEachMessage(schedule, [&](int to, const Step& step) {
        const size_t bytes = step.count * (step.partial != 0 ? partialSize : elementSize);
        worst.totalBytes += bytes;
        ranks[from].messages++;
        ranks[from].sentBytes += bytes;
        ranks[to].receivedBytes += bytes;
        if (topology_.hostOf(from) != topology_.hostOf(to)) {
          leaving[topology_.hostOf(from)] += bytes;
          entering[topology_.hostOf(to)] += bytes;
        }
        const size_t pair = std::min(from, to) * size + std::max(from, to);
        if (!linked[pair]) {
          linked[pair] = true;
          ranks[from].peers++;
          ranks[to].peers++;
        }
      });
    }
  }
  for (size_t index = 0; index < size; index++) {
    worst.sentBytes = std::max(worst.sentBytes, ranks[index].sentBytes);
    worst.receivedBytes = std::max(worst.receivedBytes, ranks[index].receivedBytes);
    worst.networkBytes = std::max({worst.networkBytes, leaving[index], entering[index]});
    worst.messages = std::max(worst.messages, ranks[index].messages);
    worst.peers = std::max(worst.peers, ranks[index].peers);
  }
  return worst;
}

std::vector<gloo::CollectiveKind> allCollectives() {
  std::vector<gloo::CollectiveKind> collectives;
  collectives.reserve(kCollectiveKinds);
  for (int index = 0; index < kCollectiveKinds; index++) {
    collectives.push_back(static_cast<gloo::CollectiveKind>(index));
  }
  return collectives;
}

std::vector<Scenario> allAlgorithms() {
  std::vector<Scenario> scenarios;
  for (const gloo::CollectiveKind collective : allCollectives()) {
    scenarios.push_back({.collective = collective});
    for (const gloo::AlgorithmKind algorithm : gloo::algorithmsFor(collective)) {
      scenarios.push_back({.collective = collective, .algorithm = algorithm});
    }
  }
  return scenarios;
}

}  // namespace regloo
