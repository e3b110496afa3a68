#include "engine/fault/failure_detector.h"

#include <algorithm>

#include "engine/base/wording.h"
#include "engine/net/connector.h"
#include "gloo/common/logging.h"

namespace regloo {
namespace {

using gloo::MakeString;

// A rank that has exited after somebody else's failure could tell only those that it knew of.
// Likewise a process that is ending may close a link before the proof of its end comes.
constexpr std::chrono::milliseconds kBlameDelay{200};
constexpr std::chrono::milliseconds kProofPoll{2};

}  // namespace

void FailureDetector::throwClosed() const {
  throw reason_.error("The context of " + roster_.ownName() + " can no longer be used. ");
}

void FailureDetector::noteCause(const Cause& cause) {
  if (firstCause_.empty()) {
    firstCause_ = cause;
  }
}

void FailureDetector::close() noexcept {
  if (!closed_) {
    oom_.cleanUp([&] {
      sendLeave({}, 0);
      endOperations(
          {ErrorCode::Other, {}, "This rank closed its connections, or destroyed its context."});
    });
  }
}

void FailureDetector::abort(const Cause& cause) {
  if (std::exchange(aborted_, true)) {
    return;
  }
  oom_.critical([&] {
    if (!closed_ || firstCause_.empty()) {
      firstCause_ = cause;
    }
    roster_.reachNeighbours();
    sendLeave({}, kAborts);
    if (!closed_) {
      endOperations(cause);
    }
  });
}

void FailureDetector::fail(const Cause& cause, const Operation* culprit) {
  if (closed_) {
    return;
  }
  oom_.critical([&] {
    firstCause_ = cause;
    roster_.reachNeighbours();
    const Key* const call = culprit != nullptr ? culprit->callKey() : nullptr;
    sendLeave(call != nullptr ? *call : Key{}, call != nullptr ? kFailsCall : 0);
    endOperations(cause);
  });
}

void FailureDetector::failCall(const Key& key, const Cause& cause) {
  if (const Collective* const collective = operations_.matcher().findCollective(key)) {
    fail(cause, collective);
  } else {
    noteCause(cause);
  }
}

void FailureDetector::sendLeave(const Key& key, uint8_t flags) {
  // Partners in later rounds may have no link yet, and would find only that this rank has exited.
  for (const auto& operation : operations_.active()) {
    if (const Collective* const collective = asCollective(*operation)) {
      for (const int partner : collective->partners()) {
        roster_.reach(partner);
      }
    }
  }
  const std::string cause = firstCause_.encode();
  for (const auto& [rank, member] : roster_.inUse()) {
    if (member.peer != nullptr && !member.closed) {
      FrameHeader leave = member.frame(FrameKind::Leave, key);
      leave.flags = flags | kCloses;
      member.peer->sendControl(leave, cause);
    }
  }
}

void FailureDetector::endOperations(const Cause& reason) {
  closed_ = true;
  reason_ = reason;
  // The program may end without another call, which would have thrown this.
  if (const auto queued = std::ranges::find_if(operations_.active(), &Operation::isQueued);
      queued != operations_.active().end()) {
    GLOO_ERROR("The queued ", textOf(errorFor(**queued, reason_)));
  }
  while (!operations_.active().empty()) {
    Operation& operation = *operations_.active().front();
    operations_.finish(operation, {errorFor(operation, reason_)});
  }
  operations_.matcher().dropUnexpected();
  operations_.forgetAllBuffers();
}

void FailureDetector::onLeave(Member& member, const FrameHeader& header, const Cause& cause) {
  member.left = true;
  member.closed |= header.has(kCloses);
  member.firstCause = cause;
  noteCause(cause);
  if (header.has(kAborts)) {
    abort(cause);
  }
}

bool FailureDetector::seemsToRun(const Member& member) {
  if (!member.record) {
    return false;
  }
  const Liveness::State life = roster_.connector().liveness().stateOf(member.record->endpoint);
  return member.peer->answeredSince()
             ? life != Liveness::State::Ended
             : life == Liveness::State::Alive && member.peer->loss() == Loss::Closed;
}

Deadline FailureDetector::blameTime(int rank, Clock::time_point now) {
  const Member& member = roster_.member(rank);
  if (member.left || !firstCause_.empty()) {
    return {};
  }
  const Deadline latest = member.peer->lostAt() + kBlameDelay;
  return !member.acquainted   ? latest
         : seemsToRun(member) ? std::min(latest, now + kProofPoll)
                              : now;
}

Cause FailureDetector::causeOfAbsence(int rank) {
  const Member& member = roster_.member(rank);
  // A rank that went without a word after we had heard of a failure most likely went because of it.
  if (const Cause& earlier = member.firstCause.empty() ? firstCause_ : member.firstCause;
      !earlier.empty()) {
    return earlier;
  }
  const std::string start = "Connection closed by peer: " + roster_.nameOf(rank);
  if (member.left) {
    return {ErrorCode::RankLost,
            {rank},
            start +
                " closed its context while it was still needed. Every rank must make the same"
                " calls before it ends."};
  }
  const std::string text = start + " cannot be reached (" + member.peer->lossCause() + ").";
  if (seemsToRun(member)) {
    return {ErrorCode::LinkBroken,
            {rank},
            text +
                " Its process is running, so the connection was broken on the way."
                " Check firewalls, NAT and proxies between the two."};
  }
  if (member.peer->loss() == Loss::Closed) {
    return {ErrorCode::RankLost,
            {rank},
            text + " Its process has probably ended or crashed: see that rank's output."};
  }
  return {ErrorCode::LinkBroken,
          {rank},
          text + " Check the network between the hosts, and that rank's settings."};
}

void FailureDetector::onRankGone(Operation& operation, int rank) {
  const bool isCollective = operation.kind == Operation::Kind::Collective;
  const Member& member = roster_.member(rank);
  const auto now = Clock::now();
  // A rank's heap is closed before the end of its link, and its last words, have been read.
  if (const Deadline blameAt = member.gone() ? blameTime(rank, now) : now + kProofPoll;
      blameAt > now && (isCollective || !member.gone() || seemsToRun(member))) {
    operation.timeoutState.missingRank = rank;
    operation.checkAt = blameAt;
    operation.checkSoon();
    return;
  }
  Cause cause = causeOfAbsence(rank);
  if (isCollective || operation.isQueued()) {
    return fail(cause, &operation);
  }
  // Messages between the remaining ranks go on.
  if (!member.left || !member.firstCause.empty()) {
    noteCause(cause);
  }
  if (const std::string name = roster_.nameOf(rank); cause.text.find(name) == std::string::npos) {
    cause.text = "Connection closed by peer: " + name +
                 " has gone, after a failure. The first cause: " + cause.text;
  }
  operations_.finish(operation, {errorFor(operation, cause), rank});
}

// The caller gets the exception itself, and everybody else its text.
void FailureDetector::onUserException(Operation& operation) {
  const std::exception_ptr exception = std::current_exception();
  const Cause cause(ErrorCode::Other, {roster_.rank()},
                    MakeString(operation.describe(), " on ", roster_.ownName(),
                               " was ended by an exception: ", textOf(exception)));
  // One on a GPU is told only once that has let go of its buffers.
  Listener* const listener = operation.gpu ? nullptr : operation.takeListener();
  oom_.cleanUp([&] { fail(cause, &operation); });
  if (listener != nullptr) {
    listener->finished({exception});
  }
}

std::exception_ptr FailureDetector::errorFor(const Operation& operation,
                                             const Cause& reason) const {
  Cause told = reason;
  // The other end may have timed out first, and cannot see what this end's link does.
  if (const int rank = operation.firstAwaited(); reason.code == ErrorCode::Timeout && rank >= 0) {
    const Peer* const peer = roster_.member(rank).peer;
    if (const std::string trouble =
            peer != nullptr && peer->connected() ? peer->link().trouble() : "";
        reason.text.find(trouble) == std::string::npos) {
      told.text += " [Here, " + trouble + ".]";
    }
  }
  return std::make_exception_ptr(
      told.error(operation.describeWithKey() + " failed on " + roster_.ownName() + ". "));
}

}  // namespace regloo
