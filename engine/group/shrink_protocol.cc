#include "engine/group/shrink_protocol.h"

namespace regloo::shrink {

void answer(Group* group, const std::string* decision, Peer& peer, const FrameHeader& header,
            const std::string& payload) {
  const bool isMember = group != nullptr && group->roster().isAt(header.source, peer);
  if (header.tag == kLeftOut && isMember) {
    group->leftOut = true;
  } else if (header.tag != kPoll) {
    return;
  } else if (decision != nullptr) {
    sendInParts(peer, replyTo(header, kDecision), *decision);
    peer.sendControl(replyTo(header, kDecisionEnd));
  } else if (group == nullptr) {
    peer.sendControl(replyTo(header, kAbsent));
  } else if (isMember || group->roster().provisional()) {
    if (!payload.empty()) {
      group->failure().abort(Cause::decode(payload));
    }
    peer.sendControl(replyTo(header, kElsewhere));
  } else {
    peer.sendControl(replyTo(header, kLeftOut));
  }
}

}  // namespace regloo::shrink
