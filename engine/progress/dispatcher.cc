#include "engine/progress/dispatcher.h"

#include "engine/group/report.h"
#include "engine/group/shrink_protocol.h"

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

Dispatcher::Dispatcher(Transports transports) : connector_(std::move(transports), net_, *this) {}

Group& Dispatcher::createGroup(int rank, int size, gloo::AlgorithmKind forced) {
  const Record own{rank, size, nextGroup_++, forced, connector_.endpoint()};
  return *groups_.emplace(own.group, std::make_unique<Group>(own, connector_, scheduler_))
              .first->second;
}

void Dispatcher::destroyGroup(Group& group) noexcept {
  const uint32_t number = group.roster().group();
  if (!group.failure().firstCause().empty()) {
    net_.oom.cleanUp(
        [&] { keepForLateRanks(pastCauses_, number, group.failure().firstCause().encode()); });
  }
  groups_.erase(number);
}

void Dispatcher::keepDecision(uint32_t group, const std::string& decision) {
  keepForLateRanks(decisions_, group, decision);
}

void Dispatcher::answerShrink(Peer& peer, const FrameHeader& header, const std::string& payload) {
  const auto decision = decisions_.find(header.group);
  shrink::answer(findGroup(header.group),
                 decision != decisions_.end() ? &decision->second : nullptr, peer, header, payload);
  if (decision == decisions_.end() && header.tag == shrink::kPoll && !payload.empty()) {
    abortStalledParts(header.group, Cause::decode(payload));
  }
}

// A rank that waits in a part may be waiting for one that has gone into the whole's shrink.
void Dispatcher::abortStalledParts(uint32_t whole, const Cause& cause) {
  for (const auto& [number, group] : groups_) {
    if (std::ranges::count(group->wholes, whole) > 0 && group->timeouts().stalled()) {
      // It has no culprits, as those of the cause are ranks of another group.
      group->failure().abort({ErrorCode::Aborted,
                              {},
                              "The context that this one was split from is shrinking, and has told "
                              "this with its own ranks: " +
                                  cause.text});
    }
  }
}

void Dispatcher::awaitDelivery() {
  for (const auto& [number, group] : groups_) {
    group->awaitDelivery();
  }
}

bool Dispatcher::pass(bool drain) {
  if (net_.oom.tripped()) {
    throw std::bad_alloc();
  }
  net_.moved = false;
  runOperations();  // First, so that data is on its way while we look for the peer's.
  if (drain || connector_.dialling()) {
    connector_.progress();
  }
  if (drain) {
    connector_.watchAll();
  }
  net_.watched.forEach([drain](Peer& peer) { peer.beginPass(drain); });
  if (std::exchange(net_.peerLost, false)) {
    for (const auto& [number, group] : groups_) {
      group->wakeAll();
    }
    for (const auto& [name, handler] : handlers_) {
      handler->onPeerLost();
    }
  }
  runOperations();
  net_.watched.forEach([drain](Peer& peer) { peer.endPass(drain); });
  if (!net_.retired.empty() && armed_.links.empty()) {
    net_.retired.clear();
  }
  return net_.moved;
}

void Dispatcher::runOperations() {
  net_.batching = scheduler_.runnable.hasSeveral();
  scheduler_.runnable.runBatch();
  if (std::exchange(net_.batching, false)) {
    net_.watched.forEach([](Peer& peer) { peer.writer().writeBacklog(); });
  }
}

bool Dispatcher::drain() {
  return pass(true);
}

Deadline Dispatcher::pollWhileBusy(Clock::time_point now) {
  const Deadline next = scheduler_.timers.run(now);
  return std::min(next, connector_.progress());
}

void Dispatcher::failEverything(const std::exception_ptr& error) noexcept {
  for (const auto& [number, group] : groups_) {
    group->operations().failInPlace(error);
  }
  connector_.hangUp();
  net_.oom.cleanUp([&] { disarm(nullptr); });
}

const WaitSet& Dispatcher::arm() {
  connector_.arm(armed_);
  return armed_;
}

void Dispatcher::disarm(const pollfd* results) {
  for (size_t index = 0; index < armed_.links.size(); index++) {
    if (armed_.links[index] != nullptr) {
      armed_.links[index]->disarm(results != nullptr && results[index].revents != 0);
    }
  }
  armed_.descriptors.clear();
  armed_.links.clear();
  armed_.mustPoll = false;
  net_.retired.clear();
}

Group* Dispatcher::findGroup(uint32_t number) {
  const auto found = groups_.find(number);
  return found != groups_.end() ? found->second.get() : nullptr;
}

std::vector<Group*> Dispatcher::groups() const {
  std::vector<Group*> all;
  all.reserve(groups_.size());
  for (const auto& [number, group] : groups_) {
    all.push_back(group.get());
  }
  return all;
}

Inbox* Dispatcher::route(Peer& peer, const FrameHeader& header) {
  Group* const group = findGroup(header.group);
  return group != nullptr ? group->route(peer, header) : nullptr;
}

// A start-up key is in a store, where others may read it.
void Dispatcher::answerSurvey(Peer& peer, const FrameHeader& header) {
  if (header.tag != report::kAsk) {
    return;
  }
  Group* const subject = findGroup(header.group);
  if (subject == nullptr || peer.admittedBy) {
    return peer.sendControl(replyTo(header, kAbsent));
  }
  sendInParts(peer, replyTo(header, report::kPart), report::encode(report::of(*subject, groups())));
  peer.sendControl(replyTo(header, report::kEnd));
}

void Dispatcher::exchange(Peer& peer, const FrameHeader& header, const std::string& payload) {
  if (const auto handler = handlers_.find({header.kind, header.group});
      handler != handlers_.end()) {
    handler->second->hear(peer, header, payload);
  } else if (header.kind == FrameKind::Shrink) {
    answerShrink(peer, header, payload);
  } else if (header.kind == FrameKind::Report) {
    answerSurvey(peer, header);
  } else if (header.tag != kAbsent) {
    peer.sendControl(replyTo(header, kAbsent));
  }
}

void Dispatcher::control(Peer& peer, const FrameHeader& header, const std::string& payload) {
  if (header.kind >= FrameKind::Bootstrap) {
    return exchange(peer, header, payload);
  }
  Group* const group = findGroup(header.group);
  if (group != nullptr && !group->failure().closed()) {
    group->control(peer, header, payload);
  } else if (header.kind == FrameKind::Attach) {
    const FrameHeader leave = leaveFor(header, kCloses);
    if (const auto past = pastCauses_.find(header.group); past != pastCauses_.end()) {
      peer.sendControl(leave, past->second);
    } else {
      peer.sendControl(leave, group != nullptr ? group->failure().firstCause().encode() : "");
    }
  }
}

}  // namespace regloo
