// How a group ends, and how the first cause reaches the other ranks.

#include <algorithm>

#include "engine/collective.h"
#include "engine/group.h"

namespace regloo {

using gloo::MakeString;

void Group::requireOpen() const {
  if (closed_) {
    throw gloo::IoException(
        MakeString("The context of ", nameOf(rank()), " can no longer be used. ", reason_));
  }
}

void Group::close() {
  shutDown("This rank closed its connections, or destroyed its context.", {}, nullptr);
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
  member.firstCause = cause;
  wakeAll();
}

void Group::shutDown(const std::string& reason, const std::string& firstCause, Operation* culprit) {
  if (closed_) {
    return;
  }
  closed_ = true;
  reason_ = reason;
  if (!firstCause.empty()) {
    firstCause_ = firstCause;
  }
  // Partners in later rounds may have no link yet, and would find only that this rank has exited.
  for (const auto& collective : active_[Operation::kCollective]) {
    for (const int partner : static_cast<Collective&>(*collective).partners()) {
      reach(partner);
    }
  }
  const bool dooms = culprit != nullptr && culprit->role == Operation::kCollective;
  const Key key = dooms ? static_cast<Collective*>(culprit)->key() : Key{};
  for (int rank = 0; rank < size(); rank++) {
    if (const Member& member = roster_.member(rank); member.peer != nullptr && !member.left) {
      FrameHeader leave = member.frame(FrameKind::Leave, key);
      leave.flags = dooms ? kDooms : 0;
      member.peer->sendControl(leave, firstCause_);
    }
  }
  for (Operations& operations : active_) {
    while (!operations.empty()) {
      finish(*operations.front(), {errorFor(*operations.front(), reason_)});
    }
  }
  early_.clear();
}

void Group::onLeave(Member& member, const FrameHeader& header, const std::string& cause) {
  member.left = true;
  member.firstCause = cause;
  if (closed_) {
    return;
  }
  if (firstCause_.empty()) {
    firstCause_ = cause;
  }
  wakeAll();
  if (header.has(kDooms)) {
    doomed_.emplace_back(header.key(), member.rank);
    Operations& collectives = active_[Operation::kCollective];
    // Failing empties the list, so `closed_` is tested before the iterator is touched again.
    for (auto next = collectives.begin(); !closed_ && next != collectives.end();) {
      failIfDoomed(**next++);
    }
  }
}

void Group::failIfDoomed(Operation& operation) {
  for (const auto& [key, rank] : doomed_) {
    if (key == static_cast<Collective&>(operation).key()) {
      return onRankGone(operation, rank);
    }
  }
}

void Group::onRankGone(Operation& operation, int rank) {
  const Member& member = roster_.member(rank);
  std::string reason = "Connection closed by peer: " + nameOf(rank);
  // A rank that went without a word after we had heard of a failure most likely went because of it.
  std::string cause = member.firstCause.empty() ? firstCause_ : member.firstCause;
  if (!cause.empty()) {
    reason += " gave up after a failure. The first cause: " + cause;
  } else if (member.left) {
    cause = reason += " closed its context while " + nameOf(this->rank()) +
                      " still needed it. Every rank must make the same calls before it ends.";
  } else {
    cause = reason += " cannot be reached (" + member.peer->lossCause() +
                      "). Its process has probably ended or crashed: see that rank's output.";
  }
  if (operation.role == Operation::kCollective) {
    return shutDown(reason, cause, &operation);
  }
  // Messages between the remaining ranks go on.
  if (firstCause_.empty() && (!member.left || !member.firstCause.empty())) {
    firstCause_ = cause;
  }
  finish(operation, {errorFor(operation, reason), rank});
}

// The caller gets the exception itself, and everybody else its text.
void Group::onUserException(Operation& operation) {
  const std::exception_ptr exception = std::current_exception();
  std::string text = "not a std::exception";
  try {
    throw;
  } catch (const std::exception& error) {
    text = error.what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the text above stands
  }
  const std::string cause = MakeString(operation.describe(), " on ", nameOf(rank()),
                                       " was ended by an exception: ", text);
  Listener* const listener = std::exchange(operation.listener, nullptr);
  shutDown(cause, cause, &operation);
  if (listener != nullptr) {
    listener->finished({exception});
  }
}

void Group::timeOut(Operation& operation) {
  const std::string cause =
      describeTimeout(operation.describe(), operation.timeout, operation.awaited());
  shutDown(cause, cause, &operation);
}

std::string Group::timeoutCause(const Listener& listener, const char* what,
                                std::chrono::milliseconds timeout) const {
  std::vector<int> awaited;
  for (const Operations& operations : active_) {
    for (const auto& operation : operations) {
      if (operation->listener == &listener) {
        const std::vector<int> ranks = operation->awaited();
        awaited.insert(awaited.end(), ranks.begin(), ranks.end());
      }
    }
  }
  return describeTimeout(what, timeout, awaited);
}

std::string Group::describeTimeout(const std::string& what, std::chrono::milliseconds timeout,
                                   std::vector<int> awaited) const {
  constexpr size_t kMostNamed = 8;
  std::string text = MakeString("Timed out waiting ", timeout.count(), "ms for ", what,
                                " to complete on ", nameOf(rank()), ".");
  std::sort(awaited.begin(), awaited.end());
  awaited.erase(std::unique(awaited.begin(), awaited.end()), awaited.end());
  for (size_t index = 0; index < std::min(awaited.size(), kMostNamed); index++) {
    const Peer* const peer = roster_.member(awaited[index]).peer;
    text += (index == 0 ? " It was waiting for " : ", ") + nameOf(awaited[index]) +
            (peer->connected() ? "" : ", which has not answered its connection");
  }
  if (awaited.size() > kMostNamed) {
    text += MakeString(" and ", awaited.size() - kMostNamed, " more");
  }
  return text + (awaited.empty() ? "" : ".") +
         " A rank is late, stuck or cut off: check that all make the same calls, or raise the"
         " timeout.";
}

std::exception_ptr Group::errorFor(const Operation& operation, const std::string& reason) const {
  return std::make_exception_ptr(gloo::IoException(
      MakeString(operation.describe(), " failed on ", nameOf(rank()), ". ", reason)));
}

}  // namespace regloo
