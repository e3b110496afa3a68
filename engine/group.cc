// Starting operations, and matching streams to them.

#include "engine/group.h"

#include <algorithm>

#include "common/errors.h"
#include "cuda/error.h"
#include "engine/access.h"
#include "engine/collective.h"

namespace regloo {
namespace {

// A training step cycles through a few shapes of call.
constexpr size_t kMostIdleCollectives = 8;

Collective& collectiveIn(const std::unique_ptr<Operation>& slot) {
  return static_cast<Collective&>(*slot);
}

uint64_t counterOf(Space space, uint64_t tag) {
  return static_cast<uint64_t>(space) << 32 | static_cast<uint32_t>(tag);
}

}  // namespace

Group::Group(const Record& own, Connector& connector, Agenda& agenda)
    : agenda_(agenda), number_(own.group), roster_(own, connector) {}

Group::~Group() {
  close();
}

const Topology& Group::topology() {
  const Topology& topology = roster_.topology();
  agenda_.crowded |= topology.crowded();
  return topology;
}

Collective& Group::prepare(const gloo::Call& call) {
  requireOpen();
  auto slot = idle_.begin();
  while (slot != idle_.end() && !collectiveIn(*slot).fits(call)) {
    ++slot;
  }
  if (slot == idle_.end()) {
    if (idle_.size() < kMostIdleCollectives) {
      idle_.push_back(std::make_unique<Collective>(*this, agenda_));
    }
    slot = std::prev(idle_.end());
    collectiveIn(*slot).reshape(call);
  }
  if (slot != idle_.begin()) {
    idle_.splice(idle_.begin(), idle_, slot);
  }
  Collective& collective = collectiveIn(*slot);
  collective.prepare(call);
  const Space space = spaceOf(call);
  collective.begin({space,
                    agenda_.critical([&] { return ordinals_.next(counterOf(space, call.tag)); }),
                    call.tag});
  lookout_.remember(collective.key(), collective.fingerprint());
  return collective;
}

bool Group::hasEntered(const Key& key) const {
  // Ordinals wrap round.
  return !key.isCollective() ||
         static_cast<int32_t>(ordinals_.count(counterOf(key.space, key.tag)) - key.ordinal) > 0;
}

Collective* Group::findCollective(const Key& key) const {
  for (const auto& slot : active_[Operation::kCollective]) {
    if (collectiveIn(slot).key() == key) {
      return &collectiveIn(slot);
    }
  }
  return nullptr;
}

void Group::start(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener) {
  launchPrepared(prepare(call), timeout, listener);
}

bool Group::runOrStart(const gloo::Call& call, std::chrono::milliseconds timeout,
                       Listener& listener, const std::optional<Patience>& patience) {
  Collective& collective = prepare(call);
  if (patience && early_.empty() && !lookout_.expecting() &&
      agenda_.critical([&] { return collective.runExpress(*patience); })) {
    return true;
  }
  launchPrepared(collective, timeout, listener);
  return false;
}

void Group::launchPrepared(Collective& collective, std::chrono::milliseconds timeout,
                           Listener& listener) {
  launch(idle_, idle_.begin(), timeout, listener);
  if (lookout_.expecting()) {
    agenda_.critical([&] { lookout_.onEnter(collective.key(), collective.fingerprint()); });
  }
}

void Group::checkRank(int rank) const {
  if (rank < 0 || rank >= size() || rank == this->rank()) {
    throwBadArgument(gloo::MakeString(nameOf(this->rank()), " cannot exchange messages with rank ",
                                      rank, ": the rank must be another from 0 to ", size() - 1,
                                      "."));
  }
}

void Group::send(const Message& message, int rank, Listener& listener) {
  checkRank(rank);
  requireOpen();
  Operations made;
  made.push_back(std::make_unique<Send>(*this, agenda_, messages_, message, rank, nextSerial_++));
  launch(made, made.begin(), message.timeout, listener);
}

void Group::access(const gloo::transport::Move::Order& order, int rank, Listener& listener) {
  checkRank(rank);
  requireOpen();
  Operations made;
  made.push_back(std::make_unique<Access>(*this, agenda_, roster_.connector(), order, rank));
  launch(made, made.begin(), gloo::kNoTimeout, listener);
}

void Group::receive(const Message& message, std::span<const int> ranks, Listener& listener) {
  if (ranks.empty()) {
    throwBadArgument(nameOf(rank()) + " has no other rank to receive from.");
  }
  for (const int rank : ranks) {
    checkRank(rank);
  }
  requireOpen();
  Operations made;
  made.push_back(std::make_unique<Receive>(*this, agenda_, messages_, message, ranks));
  launch(made, made.begin(), message.timeout, listener);
}

void Group::launch(Operations& from, Operation::Slot slot, std::chrono::milliseconds timeout,
                   Listener& listener) {
  Operation& operation = **slot;
  Operations& active = active_[operation.role];
  active.splice(active.end(), from, slot);
  operation.slot = slot;
  operation.launch(listener, timeout);
  started_.pushBack(operation.startedHook);
  for (auto stream = early_.begin();
       operation.role != Operation::kSend && stream != early_.end();) {
    if (!agenda_.critical([&] { return operation.adopt(*stream); })) {
      ++stream;
      continue;
    }
    stream = early_.erase(stream);
    if (operation.role == Operation::kReceive) {
      break;
    }
  }
}

void Group::run(Operation& operation) {
  if (operation.vigil.missingRank) {
    return onRankGone(operation, *operation.vigil.missingRank);
  }
  if (operation.vigil.overdue) {
    return;
  }
  try {
    const bool movedBefore = std::exchange(agenda_.moved, false);
    const bool complete = operation.advance();
    if (!complete) {
      if (agenda_.moved) {
        operation.noteProgress(Operation::Progress::Own);
      }
      agenda_.moved |= movedBefore;
      return;
    }
  } catch (const RankGone& gone) {
    agenda_.moved = true;
    return onRankGone(operation, gone.rank);
  } catch (const Dissent& dissent) {
    const Collective& collective = *asCollective(operation);
    return onMismatch(operation,
                      lookout_.describeMismatch(collective.key(), {dissent.rank, dissent.call},
                                                {rank(), collective.fingerprint()}));
  } catch (const Fault& fault) {
    return onMismatch(operation, fault.what());
  } catch (const cuda::Error& error) {
    return shutDown(nameOf(rank()) + " had a " + error.what(), &operation);
  } catch (...) {
    return onUserException(operation);
  }
  if (Operation* const next = List<Operation>::after(operation.startedHook)) {
    next->noteProgress(Operation::Progress::Elsewhere);
  }
  finish(operation, operation.success());
}

void Group::finish(Operation& operation, const Outcome& outcome) {
  Listener* const listener = operation.listener;
  Operations& active = active_[operation.role];
  operation.land(outcome);
  if (operation.role == Operation::kCollective) {
    static_cast<Collective&>(operation).end();
    idle_.splice(idle_.begin(), active, operation.slot);
  } else {
    active.erase(operation.slot);
  }
  agenda_.moved = true;
  if (listener != nullptr) {
    listener->finished(outcome);
  }
}

bool Group::receiving(const Message& message, int rank) const {
  const Operations& receives = active_[Operation::kReceive];
  return std::any_of(receives.begin(), receives.end(), [&](const auto& receive) {
    const Message& posted = static_cast<Receive&>(*receive).message();
    return posted.space == message.space && posted.tag == message.tag &&
           receive->listener != nullptr && receive->awaited() == std::vector{rank};
  });
}

void Group::abandon(const Listener& listener) noexcept {
  bool intact = true;
  for (const auto role : {Operation::kSend, Operation::kReceive}) {
    active_[role].remove_if([&](const std::unique_ptr<Operation>& operation) {
      if (operation->listener != &listener) {
        return false;
      }
      operation->listener = nullptr;
      try {
        return !operation->abandon();
      } catch (const std::bad_alloc&) {
        intact = false;
        return true;
      }
    });
  }
  if (!intact) {
    agenda_.cleanUp([&] {
      fail(nameOf(rank()) +
           " destroyed a buffer with a send in flight, and had no memory to keep a copy. Wait for"
           " sends before destroying their buffers.");
    });
  }
}

bool Group::lingering() const {
  const Operations& sends = active_[Operation::kSend];
  return std::any_of(sends.begin(), sends.end(),
                     [](const auto& send) { return send->lingering(); });
}

void Group::wakeAll() {
  lookout_.wake();
  for (const Operations& operations : active_) {
    for (const auto& operation : operations) {
      operation->wake();
    }
  }
}

Inbox* Group::route(Peer& peer, const FrameHeader& header) {
  if (closed_) {
    return nullptr;
  }
  Member* const source = roster_.sender(peer, header);
  if (source == nullptr || source->left) {
    return nullptr;
  }
  Inbox* const inbox = header.has(kFirst) ? openStream(*source, header) : findStream(header);
  if (inbox != nullptr) {
    inbox->admit(header);
  }
  return inbox;
}

Inbox* Group::openStream(Member& source, const FrameHeader& header) {
  if (const Key key = header.key();
      key.isCollective() && hasEntered(key) && findCollective(key) == nullptr) {
    lookout_.onStray(source.rank, header);
    return nullptr;
  }
  if (!spare_) {
    spare_ = std::make_unique<Inbox>(agenda_);
  }
  Inbox* const inbox = spare_.get();
  inbox->open(source, header);
  const auto adopts = [&](const auto& collective) { return collective->adopt(spare_); };
  const bool adopted = header.key().isCollective()
                           ? std::ranges::any_of(active_[Operation::kCollective], adopts)
                           : messages_.match(spare_);
  if (!adopted) {
    early_.push_back(std::move(spare_));
  }
  return inbox;
}

Inbox* Group::findStream(const FrameHeader& header) {
  if (header.key().isCollective()) {
    for (const auto& collective : active_[Operation::kCollective]) {
      if (Inbox* const inbox = collective->inboxFor(header)) {
        return inbox;
      }
    }
  } else if (Inbox* const inbox = messages_.inboxFor(header)) {
    return inbox;
  }
  const auto early = std::find_if(early_.begin(), early_.end(),
                                  [&](const auto& inbox) { return inbox->continues(header); });
  return early != early_.end() ? early->get() : nullptr;
}

void Group::control(Peer& peer, const FrameHeader& header, const std::string& payload) {
  Member* const sender = roster_.sender(peer, header);
  if (sender == nullptr) {
    if (header.kind == FrameKind::Attach) {
      peer.sendControl(leaveFor(header, 0), causeOfAbsence(static_cast<int>(header.source)));
    }
    return;
  }
  Member& source = *sender;
  if (header.kind == FrameKind::Leave) {
    onLeave(source, header, payload);
  } else if (header.kind > FrameKind::Leave) {
    lookout_.hear(header, payload);
  } else if (header.kind == FrameKind::Offer || header.kind == FrameKind::Placed) {
    if (Inbox* const inbox = source.left ? nullptr : findStream(header)) {
      inbox->onDirect(header, payload);
    }
  } else if (header.kind == FrameKind::Grant || header.kind == FrameKind::Ack ||
             header.kind == FrameKind::Target || header.kind == FrameKind::Return) {
    if (header.key().isCollective()) {
      for (const auto& collective : active_[Operation::kCollective]) {
        if (Outbox* const outbox = collective->outboxFor(header)) {
          return outbox->onAnswer(header, payload);
        }
      }
    } else if (Outbox* const outbox = messages_.outboxFor(header)) {
      outbox->onAnswer(header, payload);
    }
  }
}

}  // namespace regloo
