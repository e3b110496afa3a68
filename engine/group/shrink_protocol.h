#pragma once

#include <string>

#include "engine/group/group.h"
#include "engine/net/control_exchange.h"

namespace regloo::shrink {

enum MessageKind : uint64_t {
  kPoll = kAbsent + 1,  // With the cause of the old group's end, unless it is growing.
  kElsewhere,           // Alive, but not following the asker. With what it is waiting for.
  kFollowing,  // With its number for the new group, and the ranks that it knows to have ended.
  kDecision,   // Part of the list of verdicts.
  kDecisionEnd,
  kNoQuorum,  // From a leader to its followers, with its reason.
  kLeftOut,   // The addressee is in no group with the sender, which has gone on without it.
};

/// Answers for a rank that is not in a shrink, or has finished it. `group` is null if it has been
/// destroyed, and `decision` unless it has been shrunk.
void answer(Group* group, const std::string* decision, Peer& peer, const FrameHeader& header,
            const std::string& payload);

}  // namespace regloo::shrink
