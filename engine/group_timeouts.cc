// What a group does as its operations wait, and what it says when their time is up.

#include <algorithm>

#include "engine/collective.h"
#include "engine/group.h"
#include "engine/wording.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;
using gloo::MakeString;

constexpr auto kStall = 250ms;  // A collective that takes longer makes an inquiry.
constexpr auto kCensusPoll = 5ms;

}  // namespace

Countdown::Countdown(std::chrono::milliseconds timeout, Clock::time_point began)
    : silence(silenceFor(timeout)),
      deadline(deadlineAfter(timeout, began)),
      censusAt(deadline == kNever ? kNever
                                  : deadline - std::min<Clock::duration>(silence, timeout / 2)) {}

void Group::check(Operation& operation, Clock::time_point now) {
  Operation::Vigil& vigil = operation.vigil;
  if (vigil.missingRank) {
    if (now >= vigil.checkAt) {
      onRankGone(operation, *vigil.missingRank);
    }
    return;
  }
  if (!vigil.began) {
    vigil.began = now;
  }
  const Countdown countdown(operation.timeout, *vigil.began);
  const auto* const collective = asCollective(operation);
  const Deadline stallAt = std::min(*vigil.began + kStall, countdown.censusAt);
  if (collective != nullptr && !vigil.inquired) {
    vigil.checkAt = stallAt;
    if (now >= stallAt) {
      vigil.inquired = true;
      lookout_.inquire(collective->key(), collective->fingerprint());
    }
  } else if (now < countdown.censusAt) {
    vigil.checkAt = countdown.censusAt;
  } else if (!vigil.census) {
    vigil.census = takeCensus(collective);
    vigil.checkAt = countdown.deadline;
    // This rank may itself have been stopped, and the others get their full time to answer.
    vigil.verdictBy = now + countdown.silence;
  } else if (now < vigil.verdictBy && !censusComplete(*vigil.census)) {
    vigil.overdue = true;
    vigil.checkAt = now + kCensusPoll;
  } else {
    const std::string cause =
        describeTimeout(describe(operation), operation.timeout, operation.awaited(), *vigil.census);
    shutDown(cause, &operation);
  }
}

// Messages have no key in common, so those that are due together share one that is made up.
Key Group::takeCensus(const Collective* collective) {
  const auto tick = static_cast<uint32_t>(Clock::now().time_since_epoch() / kStall);
  const Key key = collective != nullptr ? collective->key()
                                        : Key{Space::Message, tick, static_cast<uint64_t>(rank())};
  lookout_.takeCensus(key);
  return key;
}

Census::Standing Group::standingIn(const Key& key) const {
  if (!hasEntered(key)) {
    return Census::kLate;
  }
  const Collective* const collective = findCollective(key);
  return collective != nullptr && collective->awaitsStream() ? Census::kHeld : Census::kEntered;
}

std::vector<int> Group::awaitedBy(const Listener& listener) const {
  std::vector<int> awaited;
  for (const Operations& operations : active_) {
    for (const auto& operation : operations) {
      if (operation->listener == &listener) {
        std::ranges::copy(operation->awaited(), std::back_inserter(awaited));
      }
    }
  }
  return awaited;
}

std::string Group::describeTimeout(const std::string& what, std::chrono::milliseconds timeout,
                                   const std::vector<int>& awaited, const Key& census) const {
  const std::string standings = lookout_.census().standings(census);
  std::vector<int> silent;
  std::vector<int> late;
  std::vector<int> held;
  for (int other = 0; other < std::ssize(standings); other++) {
    const bool needed = census.isCollective() || std::ranges::count(awaited, other) > 0;
    if (needed && standings[other] == Census::kSilent) {
      silent.push_back(other);
    } else if (census.isCollective() && standings[other] == Census::kLate) {
      late.push_back(other);
    } else if (standings[other] == Census::kHeld) {
      held.push_back(other);
    }
  }
  const auto byName = [&](int other) { return nameOf(other); };
  const auto withObstacle = [&](int other) {
    const std::string obstacle = roster_.obstacleTo(other);
    return nameOf(other) + (obstacle.empty() ? "" : " [" + obstacle + "]");
  };

  std::string text =
      MakeString("Timed out waiting ", timeout.count(), "ms for ", what, " to complete.");
  if (!silent.empty()) {
    text += " " + listRanks(silent, withObstacle) +
            " stopped answering: its process is stopped, or its host or network is down.";
  }
  if (!late.empty()) {
    text += " " + listRanks(late, byName) +
            (late.size() == 1 ? " is running but has" : " are running but have") +
            " not entered it.";
  }
  if (!held.empty()) {
    text += " On " + listRanks(held, byName) + " it waits for earlier work on its CUDA stream.";
  }
  if (silent.empty() && late.empty() && held.empty()) {
    text += " " + nameOf(rank()) + " was waiting for " +
            (awaited.empty() ? "nobody" : listRanks(awaited, withObstacle)) + ".";
    if (census.isCollective() && !standings.empty()) {
      text += " No rank is late or silent, so the transfer is slow or one link is broken.";
    }
  }
  return !silent.empty() ? text
                         : text + lookout_.describeOpenInquiry() +
                               " Check that all ranks make the same calls, or raise the timeout:"
                               " the call's own if it has one, else the context's.";
}

}  // namespace regloo
