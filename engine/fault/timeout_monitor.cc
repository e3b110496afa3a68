#include "engine/fault/timeout_monitor.h"

#include <algorithm>

#include "engine/base/wording.h"
#include "engine/fault/slow_call.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;
using gloo::MakeString;
using Probe = TimeoutState::Probe;
using Progress = TimeoutState::Progress;

constexpr auto kStall = 250ms;  // A collective that takes longer sends a probe.
// Of a long queue, only the front is worth a probe.
constexpr size_t kMostProbing = 64;
constexpr auto kVerdictPoll = 5ms;
constexpr auto kSharingInterval = 10ms;

// How often a long call's progress is looked for, and told to other ranks.
Clock::duration progressInterval(std::chrono::milliseconds timeout) {
  return timeout == gloo::kNoTimeout ? kStall : std::clamp(timeout / 4, 1ms, kStall);
}

}  // namespace

Countdown::Countdown(std::chrono::milliseconds timeout, Clock::time_point since)
    : silence(silenceFor(timeout)),
      deadline(deadlineAfter(timeout, since)),
      pollAt(deadline == kNever ? kNever
                                : deadline - std::min<Clock::duration>(silence, timeout / 2)) {}

void TimeoutMonitor::check(Operation& operation, Clock::time_point now) {
  const TimeoutState& state = operation.timeoutState;
  if (state.missingRank) {
    if (now >= operation.checkAt) {
      failure_.onRankGone(operation, *state.missingRank);
    }
    return;
  }
  if (!state.overdue) {
    recordProgress(operation, now);
  }
  operations_.countWait(operation, now);
  const Deadline logAt = logIfSlow(operation, now);
  const Deadline next = std::min(logAt, lookIntoWait(operation, now));
  if (!failure_.closed()) {
    // Nothing tells when a link has sent some more.
    operation.checkAt =
        state.departures == 0 ? next : std::min(next, now + progressInterval(operation.timeout));
  }
}

bool TimeoutMonitor::stalled() const {
  const auto now = Clock::now();
  return std::ranges::any_of(operations_.active(), [&](const auto& operation) {
    const TimeoutState& state = operation->timeoutState;
    return state.began && state.progress == Progress::None && now - state.since() > kStall;
  });
}

// Returns when to look again. A wait that recurs, as for a checkpoint, is logged the first time.
Deadline TimeoutMonitor::logIfSlow(Operation& operation, Clock::time_point now) {
  TimeoutState& state = operation.timeoutState;
  const bool untimed = operation.timeout == gloo::kNoTimeout;
  if (state.logged || state.overdue || (untimed && operation.callKey() == nullptr)) {
    return kNever;  // Such a receive may be a server's, which is meant to wait.
  }
  const Clock::duration usual =
      std::max<Clock::duration>(usualWait(operation.timeout), 2 * operations_.counts().longestWait);
  if (!untimed && usual / 1ms >= operation.timeout.count()) {
    return kNever;
  }
  if (now < state.since() + usual) {
    return state.since() + usual;
  }
  state.logged = true;
  if (loggedAt_ < state.since()) {  // Otherwise it was waiting beside one that has been logged.
    loggedAt_ = now;
    logSlowCall(operation.describeWithKey(), roster_, now - state.since(), operation.awaited());
  }
  return kNever;
}

void TimeoutMonitor::recordProgress(Operation& operation, Clock::time_point now) {
  TimeoutState& state = operation.timeoutState;
  const uint64_t departures = std::exchange(state.departures, operation.departures());
  if (departures != 0 && departures != state.departures) {
    state.progress = Progress::Own;
  }
  if (!state.began) {
    state.began = now;
  }
  const Progress progress = std::exchange(state.progress, Progress::None);
  if (progress != Progress::None) {
    state.progressAt = now;
  } else if (now >= Countdown(operation.timeout, state.since()).pollAt) {
    shareProgress(now);
  }
  const Clock::duration interval = progressInterval(operation.timeout);
  if (const Key* const key = operation.callKey();
      key != nullptr && progress == Progress::Own && now - *state.began >= interval) {
    probe_.announceProgress(*key, now, interval);
  }
}

// An operation may be queued behind earlier ones, here or on another rank.
void TimeoutMonitor::shareProgress(Clock::time_point now) {
  if (now - sharedAt_ >= kSharingInterval) {
    sharedAt_ = now;
    Clock::time_point latest;
    for (const auto& operation : operations_.active()) {
      TimeoutState& state = operation->timeoutState;
      latest = state.progress != Progress::None ? now : std::max(latest, state.progressAt);
      if (state.began && operation->callKey() == nullptr) {
        latest = std::max(latest, operations_.backlogMovedAt(*state.began));
      }
      state.progressAt = state.overdue ? state.progressAt : latest;
    }
  }
}

Clock::time_point TimeoutMonitor::progressOf(const Listener& listener) {
  shareProgress(Clock::now());
  return listener.operations.empty() ? Clock::time_point()
                                     : listener.operations.back().timeoutState.progressAt;
}

// Returns when to look again. One that is deferred is looked at when the one before it finishes.
Deadline TimeoutMonitor::probeIfStalled(Collective& collective, Deadline latest,
                                        Clock::time_point now) {
  TimeoutState& state = collective.timeoutState;
  const auto since = state.probe == Probe::Deferred ? state.since() : *state.began;
  if (const Deadline stallAt = std::min(since + kStall, latest); now < stallAt) {
    return stallAt;
  }
  size_t probing = 0;
  probing_.forEach([&](const Operation& /*other*/) { probing++; });
  state.probe = probing < kMostProbing ? Probe::Sent : Probe::Deferred;
  if (state.probe == Probe::Sent) {
    probing_.pushBack(collective.probeHook);
    probe_.probe(Key(collective.key()), collective.fingerprint());
  }
  return kNever;
}

// Returns when to look again.
Deadline TimeoutMonitor::lookIntoWait(Operation& operation, Clock::time_point now) {
  TimeoutState& state = operation.timeoutState;
  const Countdown countdown(operation.timeout, state.since());
  Deadline stallAt = kNever;
  if (Collective* const collective = asCollective(operation);
      collective != nullptr && state.probe != Probe::Sent) {
    stallAt = probeIfStalled(*collective, countdown.pollAt, now);
  }
  if (failure_.closed()) {
    return kNever;
  }
  if (now < countdown.pollAt) {
    state.statusPoll.reset();
    return std::min(stallAt, countdown.pollAt);
  }
  if (!state.statusPoll) {
    state.statusPoll = operation.callKey() != nullptr ? *operation.callKey() : pollKeyForMessages();
    // This rank may itself have been stopped, and the others get their full time to answer.
    state.verdictBy = now + countdown.silence;
    // One that has no poll of its own leaves the verdict to an earlier one that has.
    return probe_.pollStatus(*state.statusPoll)
               ? countdown.deadline
               : std::max(countdown.deadline, state.verdictBy) + kStall;
  }
  if (now < countdown.deadline) {
    return countdown.deadline;
  }
  if (now < state.verdictBy && !pollComplete(*state.statusPoll)) {
    state.overdue = true;
    return now + kVerdictPoll;
  }
  failure_.fail(causeOfTimeout(operation.describeWithKey(), operation.timeout, operation.awaited(),
                               *state.statusPoll),
                &operation);
  return kNever;
}

// Messages have no key in common, so those that are due together share one that is made up.
Key TimeoutMonitor::pollKeyForMessages() const {
  const auto tick = static_cast<uint32_t>(Clock::now().time_since_epoch() / kStall);
  return {Space::Message, tick, static_cast<uint64_t>(roster_.rank())};
}

Key TimeoutMonitor::pollStatusForMessages() {
  const Key key = pollKeyForMessages();
  probe_.pollStatus(key);
  return key;
}

Cause TimeoutMonitor::causeOfTimeout(const std::string& what, std::chrono::milliseconds timeout,
                                     const std::vector<int>& awaited, const Key& poll) {
  const std::string statuses = probe_.statusPoll().statuses(poll);
  std::vector<int> silent;
  std::vector<int> late;
  std::vector<int> held;
  std::vector<int> gone;
  for (int other = 0; other < std::ssize(statuses); other++) {
    const bool needed = poll.isCollective() || std::ranges::count(awaited, other) > 0;
    if (needed && statuses[other] == StatusPoll::kSilent) {
      silent.push_back(other);
      roster_.presumeDown(other);
    } else if (poll.isCollective() && statuses[other] == StatusPoll::kLate) {
      late.push_back(other);
    } else if (statuses[other] == StatusPoll::kHeld) {
      held.push_back(other);
    } else if (poll.isCollective() && statuses[other] == StatusPoll::kGone) {
      gone.push_back(other);
    }
  }
  const auto byName = [&](int other) { return roster_.nameOf(other); };
  const auto withObstacle = [&](int other) {
    const std::string obstacle = roster_.obstacleTo(other);
    return roster_.nameOf(other) + (obstacle.empty() ? "" : " [" + obstacle + "]");
  };

  std::string text =
      MakeString("Timed out waiting ", timeout.count(), "ms for ", what, " to complete.");
  if (!silent.empty()) {
    text += " " + listRanks(silent, withObstacle) +
            " stopped answering: its process is stopped, or its host or network is down.";
    const uint64_t host = roster_.ownRecord().endpoint.host;
    if (roster_.recordOf(silent.front()).endpoint.host != host) {
      text += " If only large calls stall, the path's MTU may be below that of the hosts.";
    }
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
    text += " " + roster_.ownName() + " was waiting for " +
            (awaited.empty() ? "nobody" : listRanks(awaited, withObstacle)) + ".";
    if (!gone.empty()) {
      text += " " + listRanks(gone, byName) + " cannot be reached by all ranks any more.";
      late = gone;
    } else if (poll.isCollective() && !statuses.empty()) {
      text += " No rank is late or silent, but no data has moved, so one link is broken.";
    }
  }
  if (silent.empty()) {
    text += probe_.describeOpenProbe() +
            " Check that all ranks make the same calls, or raise the timeout:"
            " the call's own if it has one, else the context's.";
  }
  // A rank may be late only because it waits for one that is silent.
  late.insert(late.end(), held.begin(), held.end());
  return {ErrorCode::Timeout, !silent.empty() ? silent : !late.empty() ? late : awaited, text};
}

}  // namespace regloo
