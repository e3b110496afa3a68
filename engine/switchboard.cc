#include "engine/switchboard.h"

namespace regloo {

Switchboard::Switchboard(Transports transports)
    : connector_(std::move(transports), agenda_, *this) {}

Group& Switchboard::createGroup(int rank, int size, gloo::AlgorithmKind forced) {
  const Record own{rank, size, nextGroup_++, forced, connector_.endpoint()};
  return *groups_.emplace(own.group, std::make_unique<Group>(own, connector_, agenda_))
              .first->second;
}

void Switchboard::destroyGroup(Group& group) {
  constexpr size_t kMostPastCauses = 64;
  const uint32_t number = group.number();
  if (!group.firstCause().empty()) {
    if (pastCauses_.size() == kMostPastCauses) {
      pastCauses_.erase(pastCauses_.begin());
    }
    pastCauses_.emplace(number, group.firstCause());
  }
  groups_.erase(number);
}

bool Switchboard::pass(bool drain) {
  agenda_.moved = false;
  runOperations();  // First, so that data is on its way while we look for the peer's.
  if (drain || connector_.dialling()) {
    connector_.progress();
  }
  if (drain) {
    connector_.watchAll();
  }
  agenda_.watched.forEach([drain](Peer& peer) { peer.beginPass(drain); });
  if (std::exchange(agenda_.peerLost, false)) {
    for (const auto& [number, group] : groups_) {
      group->wakeAll();
    }
    for (const auto& [name, party] : parties_) {
      party->onPeerLost();
    }
  }
  runOperations();
  agenda_.watched.forEach([drain](Peer& peer) { peer.endPass(drain); });
  if (!agenda_.retired.empty() && armed_.links.empty()) {
    agenda_.retired.clear();
  }
  return agenda_.moved;
}

bool Switchboard::drain() {
  return pass(true);
}

void Switchboard::runOperations() {
  if (agenda_.runnable.empty()) {
    return;
  }
  List<Operation> batch;
  batch.take(agenda_.runnable);
  while (!batch.empty()) {
    Operation& operation = batch.popFront();
    operation.group.run(operation);
  }
}

Deadline Switchboard::glance(Clock::time_point now) {
  const Deadline nextDial = connector_.progress();
  for (;;) {
    Operation* soonest = nullptr;
    Deadline deadline = kNever;
    agenda_.timed.forEach([&](Operation& operation) {
      if (!operation.deadline) {
        operation.deadline = deadlineAfter(operation.timeout, now);
      }
      if (*operation.deadline < deadline) {
        soonest = &operation;
        deadline = *operation.deadline;
      }
    });
    if (soonest == nullptr || deadline > now) {
      return std::min(deadline, nextDial);
    }
    soonest->group.timeOut(*soonest);
  }
}

const Watchlist& Switchboard::arm() {
  connector_.arm(armed_);
  return armed_;
}

void Switchboard::disarm(const pollfd* results) {
  for (size_t index = 0; index < armed_.links.size(); index++) {
    if (armed_.links[index] != nullptr) {
      armed_.links[index]->disarm(results != nullptr && results[index].revents != 0);
    }
  }
  armed_.descriptors.clear();
  armed_.links.clear();
  armed_.mustPoll = false;
  agenda_.retired.clear();
}

Group* Switchboard::findGroup(uint32_t number) {
  const auto found = groups_.find(number);
  return found != groups_.end() ? found->second.get() : nullptr;
}

Inbox* Switchboard::route(Peer& peer, const FrameHeader& header) {
  Group* const group = findGroup(header.group);
  return group != nullptr ? group->route(peer, header) : nullptr;
}

void Switchboard::parley(Peer& peer, const FrameHeader& header, const std::string& payload) {
  if (const auto party = parties_.find({header.kind, header.group}); party != parties_.end()) {
    party->second->hear(peer, header, payload);
  } else if (header.tag != kAbsent) {
    peer.sendControl(replyTo(header, kAbsent));
  }
}

void Switchboard::control(Peer& peer, const FrameHeader& header, const std::string& payload) {
  if (header.kind >= FrameKind::Meet) {
    return parley(peer, header, payload);
  }
  Group* const group = findGroup(header.group);
  if (group != nullptr && !group->closed()) {
    group->control(peer, header, payload);
  } else if (header.kind == FrameKind::Attach) {
    FrameHeader leave{};
    leave.kind = FrameKind::Leave;
    leave.group = header.word >> 32;
    leave.source = static_cast<uint32_t>(header.word);
    if (const auto past = pastCauses_.find(header.group); past != pastCauses_.end()) {
      peer.sendControl(leave, past->second);
    } else {
      peer.sendControl(leave, group != nullptr ? group->firstCause() : "");
    }
  }
}

}  // namespace regloo
