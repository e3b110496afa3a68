// Starting operations, and matching streams to them.

#include "engine/group.h"

#include <algorithm>

#include "common/errors.h"
#include "engine/collective.h"

namespace regloo {
namespace {

// A training step cycles through a few shapes of call.
constexpr size_t kMostIdleCollectives = 8;

Collective& asCollective(const std::unique_ptr<Operation>& operation) {
  return static_cast<Collective&>(*operation);
}

bool isCollective(Space space) {
  return space >= Space::Collective;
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

Collective& Group::prepare(const gloo::Call& call, Combiner* combiner) {
  requireOpen();
  auto slot = idle_.begin();
  while (slot != idle_.end() && !asCollective(*slot).fits(call)) {
    ++slot;
  }
  if (slot == idle_.end()) {
    if (idle_.size() < kMostIdleCollectives) {
      idle_.push_back(std::make_unique<Collective>(*this, agenda_));
    }
    slot = std::prev(idle_.end());
    asCollective(*slot).reshape(call);
  }
  if (slot != idle_.begin()) {
    idle_.splice(idle_.begin(), idle_, slot);
  }
  Collective& collective = asCollective(*slot);
  collective.prepare(call, combiner);
  const Space space = spaceOf(call);
  const uint32_t ordinal = ordinals_.next(static_cast<uint64_t>(space) << 32 | call.tag);
  collective.begin({space, ordinal, call.tag});
  return collective;
}

void Group::start(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener,
                  Combiner* combiner) {
  launchPrepared(prepare(call, combiner), timeout, listener);
}

bool Group::runOrStart(const gloo::Call& call, std::chrono::milliseconds timeout,
                       Listener& listener, const std::optional<Patience>& patience) {
  Collective& collective = prepare(call, nullptr);
  if (patience && early_.empty() && doomed_.empty() && collective.runExpress(*patience)) {
    return true;
  }
  launchPrepared(collective, timeout, listener);
  return false;
}

void Group::launchPrepared(Collective& collective, std::chrono::milliseconds timeout,
                           Listener& listener) {
  launch(idle_, idle_.begin(), timeout, listener);
  failIfDoomed(collective);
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
  for (auto stream = early_.begin();
       operation.role != Operation::kSend && stream != early_.end();) {
    if (!operation.adopt(*stream)) {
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
  try {
    if (!operation.advance()) {
      return;
    }
  } catch (const RankGone& gone) {
    return onRankGone(operation, gone.rank);
  } catch (const Fault& fault) {
    return shutDown(fault.what(), fault.what(), &operation);
  } catch (...) {
    return onUserException(operation);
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

void Group::abandon(const Listener& listener) {
  for (const auto role : {Operation::kSend, Operation::kReceive}) {
    active_[role].remove_if([&](const std::unique_ptr<Operation>& operation) {
      if (operation->listener != &listener) {
        return false;
      }
      operation->listener = nullptr;
      return !operation->abandon();
    });
  }
}

bool Group::lingering() const {
  const Operations& sends = active_[Operation::kSend];
  return std::any_of(sends.begin(), sends.end(),
                     [](const auto& send) { return static_cast<Send&>(*send).lingering(); });
}

void Group::wakeAll() {
  for (const Operations& operations : active_) {
    for (const auto& operation : operations) {
      operation->wake();
    }
  }
}

Inbox* Group::route(Peer& peer, const FrameHeader& header) {
  Member& source = roster_.sender(peer, header);
  if (closed_ || source.left) {
    return nullptr;
  }
  Inbox* const inbox = header.has(kFirst) ? openStream(source, header) : findStream(header);
  if (inbox != nullptr) {
    inbox->admit(header);
  }
  return inbox;
}

Inbox* Group::openStream(Member& source, const FrameHeader& header) {
  if (!spare_) {
    spare_ = std::make_unique<Inbox>(agenda_);
  }
  Inbox* const inbox = spare_.get();
  inbox->open(source, header);
  const auto adopts = [&](const auto& collective) { return collective->adopt(spare_); };
  const bool adopted = isCollective(header.space)
                           ? std::ranges::any_of(active_[Operation::kCollective], adopts)
                           : messages_.match(spare_);
  if (!adopted) {
    early_.push_back(std::move(spare_));
  }
  return inbox;
}

Inbox* Group::findStream(const FrameHeader& header) {
  if (isCollective(header.space)) {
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
  Member& source = roster_.sender(peer, header);
  if (header.kind == FrameKind::Leave) {
    onLeave(source, header, payload);
  } else if (header.kind == FrameKind::Grant || header.kind == FrameKind::Ack) {
    if (isCollective(header.space)) {
      for (const auto& collective : active_[Operation::kCollective]) {
        if (Outbox* const outbox = collective->outboxFor(header)) {
          return outbox->onAnswer(header);
        }
      }
    } else if (Outbox* const outbox = messages_.outboxFor(header)) {
      outbox->onAnswer(header);
    }
  }
}

}  // namespace regloo
