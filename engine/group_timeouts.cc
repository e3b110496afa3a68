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
constexpr auto kSharingInterval = 10ms;

// How often a long call's progress is looked for, and told to other ranks.
Clock::duration progressInterval(std::chrono::milliseconds timeout) {
  return timeout == gloo::kNoTimeout ? kStall : std::clamp(timeout / 4, 1ms, kStall);
}

}  // namespace

Countdown::Countdown(std::chrono::milliseconds timeout, Clock::time_point since)
    : silence(silenceFor(timeout)),
      deadline(deadlineAfter(timeout, since)),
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
  if (!vigil.overdue) {
    recordProgress(operation, now);
  }
  const Deadline next = lookIntoWait(operation, now);
  if (!closed_) {
    // Nothing tells when a link has sent some more.
    vigil.checkAt =
        vigil.departures == 0 ? next : std::min(next, now + progressInterval(operation.timeout));
  }
}

void Group::recordProgress(Operation& operation, Clock::time_point now) {
  using Progress = Operation::Progress;
  Operation::Vigil& vigil = operation.vigil;
  const uint64_t departures = std::exchange(vigil.departures, operation.departures());
  if (departures != 0 && departures != vigil.departures) {
    vigil.progress = Progress::Own;
  }
  if (!vigil.began) {
    vigil.began = now;
  }
  const Progress progress = std::exchange(vigil.progress, Progress::None);
  if (progress != Progress::None) {
    vigil.progressAt = now;
  } else if (now >= Countdown(operation.timeout, vigil.since()).censusAt) {
    shareProgress(now);
  }
  const Clock::duration interval = progressInterval(operation.timeout);
  if (const Collective* const collective = asCollective(operation);
      collective != nullptr && progress == Progress::Own && now - *vigil.began >= interval) {
    lookout_.announceProgress(collective->key(), now, interval);
  }
}

// An operation may be queued behind earlier ones, here or on another rank.
void Group::shareProgress(Clock::time_point now) {
  if (now - sharedAt_ >= kSharingInterval) {
    sharedAt_ = now;
    Clock::time_point latest;
    started_.forEach([&](Operation& operation) {
      Operation::Vigil& vigil = operation.vigil;
      latest =
          vigil.progress != Operation::Progress::None ? now : std::max(latest, vigil.progressAt);
      vigil.progressAt = vigil.overdue ? vigil.progressAt : latest;
    });
  }
}

Clock::time_point Group::progressOf(const Listener& listener) {
  shareProgress(Clock::now());
  Clock::time_point latest;
  started_.forEach([&](const Operation& operation) {
    latest = operation.listener == &listener ? operation.vigil.progressAt : latest;
  });
  return latest;
}

void Group::noteProgressElsewhere(const Key& key) {
  const auto follows = [&](const Operation& operation) {
    const Collective* const collective = asCollective(operation);
    return collective != nullptr && collective->key().space == key.space &&
           collective->key().tag == key.tag &&
           static_cast<int32_t>(collective->key().ordinal - key.ordinal) >= 0;
  };
  if (Operation* const operation = started_.find(follows)) {
    operation->noteProgress(Operation::Progress::Elsewhere);
  }
}

// Returns when to look again.
Deadline Group::lookIntoWait(Operation& operation, Clock::time_point now) {
  Operation::Vigil& vigil = operation.vigil;
  const Countdown countdown(operation.timeout, vigil.since());
  const auto* const collective = asCollective(operation);
  if (collective != nullptr && !vigil.inquired) {
    if (const Deadline stallAt = std::min(*vigil.began + kStall, countdown.censusAt);
        now < stallAt) {
      return stallAt;
    }
    vigil.inquired = true;
    lookout_.inquire(collective->key(), collective->fingerprint());
  }
  if (now < countdown.censusAt || closed_) {
    vigil.census.reset();
    return countdown.censusAt;
  }
  if (!vigil.census) {
    vigil.census = takeCensus(collective);
    // This rank may itself have been stopped, and the others get their full time to answer.
    vigil.verdictBy = now + countdown.silence;
    return countdown.deadline;
  }
  if (now < countdown.deadline) {
    return countdown.deadline;
  }
  if (now < vigil.verdictBy && !censusComplete(*vigil.census)) {
    vigil.overdue = true;
    return now + kCensusPoll;
  }
  shutDown(
      describeTimeout(describe(operation), operation.timeout, operation.awaited(), *vigil.census),
      &operation);
  return kNever;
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
                                   const std::vector<int>& awaited, const Key& census) {
  const std::string standings = lookout_.census().standings(census);
  std::vector<int> silent;
  std::vector<int> late;
  std::vector<int> held;
  for (int other = 0; other < std::ssize(standings); other++) {
    const bool needed = census.isCollective() || std::ranges::count(awaited, other) > 0;
    if (needed && standings[other] == Census::kSilent) {
      silent.push_back(other);
      roster_.presumeDown(other);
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
      text += " No rank is late or silent, but no data has moved, so one link is broken.";
    }
  }
  return !silent.empty() ? text
                         : text + lookout_.describeOpenInquiry() +
                               " Check that all ranks make the same calls, or raise the timeout:"
                               " the call's own if it has one, else the context's.";
}

}  // namespace regloo
