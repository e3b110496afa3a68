#include "engine/switchboard.h"

#include "engine/regroup.h"

namespace regloo {
namespace {

void keepForLateRanks(std::map<uint32_t, std::string>& kept, uint32_t group,
                      const std::string& text) {
  constexpr size_t kMostKept = 64;
  if (kept.size() == kMostKept) {
    kept.erase(kept.begin());
  }
  kept.emplace(group, text);
}

}  // namespace

Switchboard::Switchboard(Transports transports)
    : connector_(std::move(transports), agenda_, *this) {}

Group& Switchboard::createGroup(int rank, int size, gloo::AlgorithmKind forced) {
  const Record own{rank, size, nextGroup_++, forced, connector_.endpoint()};
  return *groups_.emplace(own.group, std::make_unique<Group>(own, connector_, agenda_))
              .first->second;
}

void Switchboard::destroyGroup(Group& group) noexcept {
  const uint32_t number = group.number();
  if (!group.firstCause().empty()) {
    agenda_.cleanUp([&] { keepForLateRanks(pastCauses_, number, group.firstCause()); });
  }
  groups_.erase(number);
}

void Switchboard::keepDecision(uint32_t group, const std::string& decision) {
  keepForLateRanks(decisions_, group, decision);
}

const std::string* Switchboard::decisionOf(uint32_t group) const {
  const auto decision = decisions_.find(group);
  return decision != decisions_.end() ? &decision->second : nullptr;
}

void Switchboard::awaitDelivery() {
  for (const auto& [number, group] : groups_) {
    group->awaitDelivery();
  }
}

bool Switchboard::pass(bool drain) {
  if (agenda_.outOfMemory) {
    throw std::bad_alloc();
  }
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

void Switchboard::checkOperations(Clock::time_point now) {
  List<Operation>& due = agenda_.unchecked;
  while (!due.empty() || nextCheck_ <= now) {
    while (!due.empty()) {
      Operation& operation = due.front();
      operation.moveTimerTo(agenda_.timed);
      operation.group.check(operation, now);
      // The operation may be gone. If not, it is the last of the list.
      if (!agenda_.timed.empty()) {
        nextCheck_ = std::min(nextCheck_, agenda_.timed.back().vigil.checkAt);
      }
    }
    if (nextCheck_ <= now) {
      nextCheck_ = kNever;
      agenda_.timed.forEach([&](Operation& operation) {
        if (operation.vigil.checkAt <= now) {
          operation.moveTimerTo(due);
        } else {
          nextCheck_ = std::min(nextCheck_, operation.vigil.checkAt);
        }
      });
    }
  }
}

Deadline Switchboard::glance(Clock::time_point now) {
  checkOperations(now);
  Deadline next = nextCheck_;
  agenda_.alerted.forEach([&](Lookout& lookout) { next = std::min(next, lookout.tend(now)); });
  agenda_.alertedAnew = false;
  return std::min(next, connector_.progress());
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
  } else if (header.kind == FrameKind::Regroup) {
    Regroup::answerFor(*this, peer, header, payload);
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
    const FrameHeader leave = leaveFor(header, kCloses);
    if (const auto past = pastCauses_.find(header.group); past != pastCauses_.end()) {
      peer.sendControl(leave, past->second);
    } else {
      peer.sendControl(leave, group != nullptr ? group->firstCause() : "");
    }
  }
}

}  // namespace regloo
