// How a group ends, and how the first cause reaches the other ranks.

#include <algorithm>

#include "engine/collective.h"
#include "engine/connector.h"
#include "engine/group.h"
#include "engine/wording.h"

namespace regloo {
namespace {

using gloo::MakeString;

// A rank that has exited after somebody else's failure could tell only those that it knew of.
// Likewise a process that is ending may close a link before the proof of its end comes.
constexpr std::chrono::milliseconds kAlibiTime{200};
constexpr std::chrono::milliseconds kProofPoll{2};
// An outage that lasts longer is no short one.
constexpr std::chrono::milliseconds kLongestDelivery{60'000};

}  // namespace

void Group::requireOpen() const {
  if (closed_) {
    throw gloo::IoException(
        MakeString("The context of ", nameOf(rank()), " can no longer be used. ", reason_));
  }
}

void Group::awaitDelivery() noexcept {
  const Deadline deadline = std::min(deadlineAfter(timeout), deadlineAfter(kLongestDelivery));
  for (const auto& [rank, member] : roster_.inUse()) {
    if (!closed_ && member.peer != nullptr && !member.closed) {
      agenda_.cleanUp([&, peer = member.peer] { peer->awaitDelivery(deadline); });
    }
  }
}

void Group::close() noexcept {
  if (!closed_) {
    agenda_.cleanUp([&] {
      sayFarewell({}, 0);
      endOperations("This rank closed its connections, or destroyed its context.");
    });
  }
}

void Group::abort(const std::string& cause) {
  if (std::exchange(aborted_, true)) {
    return;
  }
  agenda_.critical([&] {
    if (!closed_ || firstCause_.empty()) {
      firstCause_ = cause;
    }
    roster_.reachNeighbours();
    sayFarewell({}, kAborts);
    if (!closed_) {
      endOperations(cause);
    }
  });
}

void Group::disconnect(int rank, const std::string& cause) {
  Member& member = roster_.member(rank);
  if (closed_ || member.left) {
    return;
  }
  if (member.record) {
    reach(rank).peer->sendControl(member.frame(FrameKind::Leave, {}), cause);
  }
  member.left = true;
  wakeAll();
  member.firstCause = cause;
}

void Group::shutDown(const std::string& cause, Operation* culprit) {
  if (closed_) {
    return;
  }
  firstCause_ = cause;
  roster_.reachNeighbours();
  const Collective* const doomed = culprit != nullptr ? asCollective(*culprit) : nullptr;
  sayFarewell(doomed != nullptr ? doomed->key() : Key{}, doomed != nullptr ? kDooms : 0);
  endOperations(cause);
}

void Group::sayFarewell(const Key& key, uint8_t flags) {
  // Partners in later rounds may have no link yet, and would find only that this rank has exited.
  for (const auto& collective : active_[Operation::kCollective]) {
    for (const int partner : asCollective(*collective)->partners()) {
      reach(partner);
    }
  }
  for (const auto& [rank, member] : roster_.inUse()) {
    if (member.peer != nullptr && !member.closed) {
      FrameHeader leave = member.frame(FrameKind::Leave, key);
      leave.flags = flags | kCloses;
      member.peer->sendControl(leave, firstCause_);
    }
  }
}

void Group::endOperations(const std::string& reason) {
  closed_ = true;
  reason_ = reason;
  for (Operations& operations : active_) {
    while (!operations.empty()) {
      finish(*operations.front(), {errorFor(*operations.front(), reason_)});
    }
  }
  early_.clear();
}

void Group::onLeave(Member& member, const FrameHeader& header, const std::string& cause) {
  member.left = true;
  member.closed |= header.has(kCloses);
  member.firstCause = cause;
  if (firstCause_.empty()) {
    firstCause_ = cause;
  }
  wakeAll();
  if (header.has(kAborts)) {
    abort(cause);
  } else if (header.has(kDooms)) {
    lookout_.hearDoom(header.key(), cause);
  }
}

void Group::failCall(const Key& key, const std::string& cause) {
  if (Collective* const collective = findCollective(key)) {
    shutDown(cause, collective);
  } else if (firstCause_.empty()) {
    firstCause_ = cause;
  }
}

bool Group::seemsToRun(const Member& member) {
  return member.peer->loss() == Loss::Closed && member.record &&
         roster_.connector().liveness().stateOf(member.record->endpoint) == Liveness::State::Alive;
}

Deadline Group::blameTime(int rank, Clock::time_point now) {
  const Member& member = roster_.member(rank);
  if (member.left || !firstCause_.empty()) {
    return {};
  }
  const Deadline latest = member.peer->lostAt() + kAlibiTime;
  return !member.acquainted   ? latest
         : seemsToRun(member) ? std::min(latest, now + kProofPoll)
                              : now;
}

std::string Group::causeOfAbsence(int rank) {
  const Member& member = roster_.member(rank);
  // A rank that went without a word after we had heard of a failure most likely went because of it.
  if (const std::string& earlier = member.firstCause.empty() ? firstCause_ : member.firstCause;
      !earlier.empty()) {
    return earlier;
  }
  const std::string text = "Connection closed by peer: " + nameOf(rank);
  if (member.left) {
    return text +
           " closed its context while it was still needed. Every rank must make the same"
           " calls before it ends.";
  }
  return text + " cannot be reached (" + member.peer->lossCause() + ")." +
         (seemsToRun(member) ? " Its process is running, so the connection was broken on the way."
                               " Check firewalls, NAT and proxies between the two."
          : member.peer->loss() == Loss::Closed
              ? " Its process has probably ended or crashed: see that rank's output."
              : " Check the network between the hosts, and that rank's settings.");
}

void Group::onRankGone(Operation& operation, int rank) {
  const auto now = Clock::now();
  if (const Deadline blameAt = blameTime(rank, now);
      blameAt > now &&
      (operation.role == Operation::kCollective || seemsToRun(roster_.member(rank)))) {
    operation.vigil.missingRank = rank;
    operation.vigil.checkAt = blameAt;
    operation.moveTimerTo(agenda_.unchecked);
    return;
  }
  const std::string cause = causeOfAbsence(rank);
  if (operation.role == Operation::kCollective) {
    return shutDown(cause, &operation);
  }
  // Messages between the remaining ranks go on.
  const Member& member = roster_.member(rank);
  if (firstCause_.empty() && (!member.left || !member.firstCause.empty())) {
    firstCause_ = cause;
  }
  const bool namesIt = cause.find(nameOf(rank)) != std::string::npos;
  const std::string reason = namesIt ? cause
                                     : "Connection closed by peer: " + nameOf(rank) +
                                           " has gone, after a failure. The first cause: " + cause;
  finish(operation, {errorFor(operation, reason), rank});
}

void Group::onMismatch(Operation& operation, const std::string& cause) {
  if (const Collective* const collective = asCollective(operation)) {
    lookout_.hearDoom(Key(collective->key()), cause, true);
  }
  fail(cause);
}

// The caller gets the exception itself, and everybody else its text.
void Group::onUserException(Operation& operation) {
  const std::exception_ptr exception = std::current_exception();
  const std::string cause = MakeString(operation.describe(), " on ", nameOf(rank()),
                                       " was ended by an exception: ", textOf(exception));
  Listener* const listener = std::exchange(operation.listener, nullptr);
  agenda_.cleanUp([&] { shutDown(cause, &operation); });
  if (listener != nullptr) {
    listener->finished({exception});
  }
}

std::string Group::describe(const Operation& operation) {
  const Collective* const collective = asCollective(operation);
  return operation.describe() +
         (collective != nullptr ? ", " + collective->key().describe() + "," : "");
}

std::exception_ptr Group::errorFor(const Operation& operation, const std::string& reason) const {
  return std::make_exception_ptr(gloo::IoException(
      MakeString(describe(operation), " failed on ", nameOf(rank()), ". ", reason)));
}

}  // namespace regloo
