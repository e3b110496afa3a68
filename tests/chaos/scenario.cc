#include "tests/chaos/scenario.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "tests/support/hosts.h"

namespace regloo::chaos {

constexpr std::array kTransports{"shm", "tcp", "auto", "libfabric"};

const char* toString(Fault fault) {
  return std::array{"none",  "kill",   "stop",      "partition",
                    "reset", "outage", "no memory", "kill in grow"}[static_cast<size_t>(fault)];
}

Scenario::Scenario(uint32_t seed) : seed(seed) {
  using std::chrono::microseconds;
  std::mt19937 random(seed);
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  const auto drawStep = [&](Circle circle) {
    return Step{circle, static_cast<gloo::CollectiveKind>(below(kCollectiveKinds)),
                static_cast<test::Exercise::Spelling>(below(3)), static_cast<uint32_t>(random())};
  };

  size = 2 + below(kMostRanks - 1);
  constexpr std::array<int, kFaults> kWeights{1, 7, 4, 4, 4, 3, 3, 9};
  int lot = below(std::accumulate(kWeights.begin(), kWeights.end(), 0));
  fault = static_cast<Fault>(
      std::ranges::find_if(kWeights, [&](int weight) { return (lot -= weight) < 0; }) -
      kWeights.begin());
  network = cutsNetwork() ? Network::Hosts : static_cast<Network>(below(3));
  // After an outage the ranks end as soon as they can, and cleanly.
  reaction = fault == Fault::Outage ? Reaction::Return : static_cast<Reaction>(below(4));
  victim = below(size);
  splits = below(2) == 0;
  endsInBarrier = fault != Fault::Outage && (reaction == Reaction::Shrink || below(4) != 0);
  for (int rank = 0; rank < size; rank++) {
    hostOf[rank] = below(kHosts);
    partOf[rank] = below(2);
    lateness[rank] = microseconds(below(cutsNetwork() ? 30000 : 5000));
  }
  hostOf[(victim + 1 + below(size - 1)) % size] = (hostOf[victim] + 1) % kHosts;

  steps.resize(6 + below(14));
  for (size_t index = 0; index < steps.size(); index++) {
    // Repeated calls take the small-message path.
    steps[index] = index > 0 && below(4) == 0 ? steps[below(static_cast<int>(index))]
                                              : drawStep(splits && below(3) == 0 ? kPart : kWorld);
  }
  stepsAfterShrink = {drawStep(kRest), drawStep(kRest), drawStep(kRest)};
  const int last = static_cast<int>(steps.size()) - 1;
  cue = fault == Fault::Outage ? last - below(3) : below(5) == 0 ? -1 : below(last + 1);
  delay = microseconds(cue < 0 ? below(25000) : below(4 << below(10)));
  hasWorkers = below(3) == 0;
  if (fault == Fault::KillInGrow) {
    size = std::max(size, 3);
    founders = 2 + below(size - 2);
    victim = below(3) == 0 ? 0 : below(size);
    cue = below(4);
    delay = microseconds(below(64 << below(11)));
    network = network == Network::Hosts ? Network::Libfabric : network;
  } else if (fault == Fault::Kill && cue >= 0 && below(4) == 0) {
    network = Network::Libfabric;
  }
}

gloo::ConnectOptions Scenario::connectOptions(int rank, int ranks,
                                              const std::string& directory) const {
  ::setenv("REGLOO_IFNAME", network == Network::Hosts ? test::Hosts::kInterface : "lo", 1);
  ::setenv("FI_PROVIDER", "tcp", 1);
  return {rank,      ranks,  "file://" + directory, kTransports[static_cast<size_t>(network)],
          timeout(), "chaos"};
}

bool Scenario::separates(int rank, int other) const {
  if (harmless()) {
    return false;
  }
  if (cutsNetwork()) {
    return (hostOf[rank] == hostOf[victim]) != (hostOf[other] == hostOf[victim]);
  }
  return other == victim;
}

std::vector<int> Scenario::members(int rank, Circle circle) const {
  std::vector<int> found;
  for (int other = 0; other < size; other++) {
    if (circle == kWorld || partOf[other] == partOf[rank]) {
      found.push_back(other);
    }
  }
  return found;
}

bool Scenario::afflicted(int rank, Circle circle) const {
  return std::ranges::any_of(members(rank, circle),
                             [&](int other) { return separates(rank, other); });
}

std::string Scenario::describe() const {
  const auto digits = [&](const auto& values) {
    std::string text;
    for (int rank = 0; rank < size; rank++) {
      text += std::to_string(values[rank]);
    }
    return text;
  };
  return gloo::MakeString(
      size, " ranks on ",
      network == Network::Hosts ? "hosts " + digits(hostOf)
                                : kTransports[static_cast<size_t>(network)],
      splits ? " in parts " + digits(partOf) : "", "; ", toString(fault), " of rank ", victim, " ",
      delay.count(), " us after ", cue < 0 ? "its start" : "step " + std::to_string(cue),
      "; the rest ", std::array{"stay", "return", "exit", "shrink"}[static_cast<size_t>(reaction)]);
}

}  // namespace regloo::chaos
