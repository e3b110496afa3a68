#include "engine/group/group.h"

#include <algorithm>

#include "common/errors.h"
#include "cuda/error.h"
#include "engine/net/connector.h"
#include "engine/ops/inline_messages.h"
#include "engine/ops/rma_op.h"

namespace regloo {
namespace {

// An outage that lasts longer is no short one.
constexpr std::chrono::milliseconds kLongestDelivery{60'000};

}  // namespace

Group::Group(const Record& own, Connector& connector, Scheduler& scheduler)
    : roster_(own, connector), context_{*this, roster_, connector.net(), scheduler} {}

Group::~Group() {
  failure_.close();
}

void Group::requireUsable() const {
  failure_.requireOpen();
  operations_.requireRoom();
}

Collective& Group::prepare(const gloo::Call& call, Space space) {
  requireUsable();
  Collective& collective = operations_.prepare(call, space);
  probe_.remember(collective.key(), collective.fingerprint());
  return collective;
}

void Group::launchPrepared(const Collective& collective, std::chrono::milliseconds timeout,
                           Listener& listener) {
  operations_.launchPrepared(timeout, listener);
  if (probe_.expecting()) {
    context_.net.oom.cleanUp(
        [&] { probe_.onEnter(Key(collective.key()), collective.fingerprint()); });
  }
}

void Group::start(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener) {
  launchPrepared(prepare(call, spaceOf(call)), timeout, listener);
}

void Group::start(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener,
                  std::shared_ptr<GpuTask> gpu, Space space) {
  Collective& collective = prepare(call, space);
  collective.useGpu(std::move(gpu));
  launchPrepared(collective, timeout, listener);
}

bool Group::runOrStart(const gloo::Call& call, std::chrono::milliseconds timeout,
                       Listener& listener, std::optional<SpinWait>&& spin) {
  Collective& collective = prepare(call, spaceOf(call));
  if (spin && !operations_.matcher().hasUnexpected() && !probe_.expecting() &&
      context_.net.oom.critical([&] { return collective.runInline(*spin); })) {
    return true;
  }
  launchPrepared(collective, timeout, listener);
  return false;
}

void Group::send(const Message& message, int rank, Listener& listener,
                 std::shared_ptr<GpuTask> gpu) {
  roster_.checkRank(rank);
  requireUsable();
  auto send = std::make_unique<Send>(context_, message, rank, nextSerial_++);
  send->gpu = std::move(gpu);
  operations_.countSend(roster_.member(rank), message.size);
  operations_.launch(std::move(send), message.timeout, listener);
}

void Group::startRma(const gloo::transport::Move::Order& order, int rank, Listener& listener) {
  roster_.checkRank(rank);
  requireUsable();
  if (order.writes) {
    operations_.countSend(roster_.member(rank), order.size);
  } else {
    operations_.countReceive(roster_.member(rank), order.size);
  }
  operations_.launch(std::make_unique<RmaOp>(context_, order, rank), gloo::kNoTimeout, listener);
}

void Group::checkSources(std::span<const int> ranks) const {
  if (ranks.empty()) {
    throwBadArgument(roster_.ownName() + " was given no rank to receive from.");
  }
  for (const int rank : ranks) {
    roster_.checkRank(rank);
  }
}

void Group::receive(const Message& message, std::span<const int> ranks, Listener& listener,
                    std::shared_ptr<GpuTask> gpu) {
  checkSources(ranks);
  requireUsable();
  auto receive = std::make_unique<Receive>(context_, message, ranks);
  receive->gpu = std::move(gpu);
  operations_.launch(std::move(receive), message.timeout, listener);
}

// Null if the general path is needed, which also reports whatever is wrong.
Member* Group::inlinePartner(int rank) {
  roster_.checkRank(rank);
  if (failure_.closed() || context_.scheduler.explanations) {
    return nullptr;
  }
  Member& member = roster_.reach(rank);
  return member.peer->connected() && !member.gone() ? &member : nullptr;
}

bool Group::sendOrStart(const Message& message, int rank, Listener& listener,
                        std::optional<SpinWait>&& spin) {
  Member* const member = spin ? inlinePartner(rank) : nullptr;
  if (member == nullptr || !sendInline(*member, message, nextSerial_)) {
    send(message, rank, listener);
    return false;
  }
  const uint32_t serial = nextSerial_++;
  operations_.countSend(*member, message.size);
  if (member->peer->writer().allDeparted()) {
    return true;
  }
  context_.net.oom.critical([&] {
    auto send = std::make_unique<Send>(context_, message, rank, serial);
    send->skipToDeparture();
    operations_.launch(std::move(send), message.timeout, listener);
  });
  return false;
}

std::optional<size_t> Group::receiveOrStart(const Message& message, int rank, Listener& listener,
                                            std::optional<SpinWait>&& spin) {
  // Messages that came earlier, and receives that were posted earlier, match first.
  const bool isFirst =
      !operations_.matcher().hasUnexpected() && !operations_.matcher().hasReceives();
  if (Member* const member = spin && isFirst ? inlinePartner(rank) : nullptr) {
    if (const auto size = receiveInline(*member, roster_.group(), message, *spin)) {
      operations_.countReceive(*member, *size);
      return size;
    }
  }
  receive(message, {&rank, 1}, listener);
  return std::nullopt;
}

void Group::run(Operation& operation) {
  if (operation.timeoutState.missingRank) {
    return failure_.onRankGone(operation, *operation.timeoutState.missingRank);
  }
  if (operation.timeoutState.overdue) {
    return;
  }
  bool& moved = context_.net.moved;
  try {
    const bool movedBefore = std::exchange(moved, false);
    if (!operation.advance()) {
      if (operation.gpu) {
        operation.gpu->check();
        context_.scheduler.gpuTasks.flush(operation.gpu, moved);
      }
      if (moved) {
        operation.noteProgress(TimeoutState::Progress::Own);
      }
      moved |= movedBefore;
      return;
    }
  } catch (const RankGone& gone) {
    moved = true;
    return failure_.onRankGone(operation, gone.rank);
  } catch (const CallMismatch& theirs) {
    const Collective& ours = *asCollective(operation);
    return onDisagreement(operation, probe_.causeOfMismatch(ours.key(), {theirs.rank, theirs.call},
                                                            {roster_.rank(), ours.fingerprint()}));
  } catch (const Disagreement& disagreement) {
    return onDisagreement(operation, disagreement.cause);
  } catch (const cuda::Error& error) {
    return failure_.fail(
        {ErrorCode::Other, {roster_.rank()}, roster_.ownName() + " had a " + error.what()},
        &operation);
  } catch (...) {
    return failure_.onUserException(operation);
  }
  operations_.complete(operation);
}

void Group::onDisagreement(const Operation& operation, const Cause& cause) {
  if (const Key* const key = operation.callKey()) {
    probe_.hearCallFailed(Key(*key), cause, /*mismatch=*/true);
  }
  failure_.fail(cause);
}

void Group::abandon(const Listener& listener) noexcept {
  if (!operations_.abandon(listener)) {
    context_.net.oom.cleanUp([&] {
      failure_.fail({ErrorCode::Other,
                     {roster_.rank()},
                     roster_.ownName() + " destroyed a buffer with a send in flight, and had no "
                                         "memory to keep a copy. Wait for"
                                         " sends before destroying their buffers."});
    });
  }
}

void Group::disconnect(int rank, const Cause& cause) {
  Member& member = roster_.member(rank);
  if (failure_.closed() || member.left) {
    return;
  }
  if (member.record) {
    roster_.reach(rank).peer->sendControl(member.frame(FrameKind::Leave, {}), cause.encode());
  }
  member.left = true;
  wakeAll();
  member.firstCause = cause;
}

void Group::awaitDelivery() noexcept {
  const Deadline deadline = std::min(deadlineAfter(timeout), deadlineAfter(kLongestDelivery));
  for (const auto& [rank, member] : roster_.inUse()) {
    if (!failure_.closed() && member.peer != nullptr && !member.closed) {
      context_.net.oom.cleanUp([&, peer = member.peer] { peer->writer().awaitDelivery(deadline); });
    }
  }
}

void Group::wakeAll() {
  probe_.wake();
  for (const auto& operation : operations_.active()) {
    operation->wake();
  }
}

Inbox* Group::route(Peer& peer, const FrameHeader& header) {
  Member* const source = failure_.closed() ? nullptr : roster_.sender(peer, header);
  if (source == nullptr || source->left) {
    return nullptr;
  }
  Matcher& matcher = operations_.matcher();
  if (const Key key = header.key(); header.has(kFirst) && key.isCollective() &&
                                    matcher.findCollective(key) == nullptr &&
                                    operations_.hasEntered(key)) {
    probe_.onStray(source->rank, header);
    return nullptr;
  }
  Inbox* const inbox =
      header.has(kFirst) ? &matcher.open(*source, header) : matcher.inboxFor(header);
  if (inbox != nullptr) {
    inbox->admit(header);
  }
  return inbox;
}

void Group::control(Peer& peer, const FrameHeader& header, const std::string& payload) {
  Member* const source = roster_.sender(peer, header);
  if (source == nullptr) {
    if (header.kind == FrameKind::Attach) {
      peer.sendControl(leaveFor(header, 0),
                       failure_.causeOfAbsence(static_cast<int>(header.source)).encode());
    }
    return;
  }
  switch (header.kind) {
    case FrameKind::Leave: {
      const Cause cause = Cause::decode(payload);
      wakeAll();
      failure_.onLeave(*source, header, cause);
      if (header.has(kFailsCall) && !header.has(kAborts)) {
        probe_.hearCallFailed(header.key(), cause);
      }
      return;
    }
    case FrameKind::Probe:
    case FrameKind::Gone:
    case FrameKind::CallFailed:
    case FrameKind::Progress:
    case FrameKind::Status: return probe_.hear(header, payload);
    case FrameKind::Offer:
    case FrameKind::Placed:
      if (Inbox* const inbox = source->left ? nullptr : operations_.matcher().inboxFor(header)) {
        inbox->onDirect(header, payload);
      }
      return;
    case FrameKind::Grant:
    case FrameKind::Ack:
    case FrameKind::Target:
    case FrameKind::Accept:
      if (Outbox* const outbox = operations_.matcher().outboxFor(header)) {
        outbox->onAnswer(header, payload);
      }
      return;
    case FrameKind::Data:
    case FrameKind::Reference:
    case FrameKind::Release:
    case FrameKind::Credit:
    case FrameKind::Pace:
    case FrameKind::Export:
    case FrameKind::Unexport:
    case FrameKind::Attach:
    case FrameKind::Bootstrap:
    case FrameKind::Shrink:
    case FrameKind::Join:
    case FrameKind::Report: return;
  }
}

}  // namespace regloo
