// The small-message path for a blocking send or receive: one frame, and no operation.

#include <algorithm>

#include "engine/express.h"
#include "engine/group.h"

namespace regloo {

// Null if the general path is needed, which also reports whatever is wrong.
Member* Group::expressPartner(const Message& message, int rank) {
  checkRank(rank);
  if (closed_ || message.stream.isCuda() || agenda_.explanations) {
    return nullptr;
  }
  Member& member = reach(rank);
  return member.peer->connected() && !member.gone() ? &member : nullptr;
}

std::optional<Outcome> Group::sendOrStart(const Message& message, int rank, Listener& listener,
                                          const std::optional<Patience>& patience) {
  Member* const member = patience ? expressPartner(message, rank) : nullptr;
  // It must not overtake an earlier send.
  if (member == nullptr || member->openSends > 0 || message.size > kMostExpressBytes ||
      message.size + kFrameCost > member->peer->credit()) {
    send(message, rank, listener);
    return std::nullopt;
  }
  Peer& peer = *member->peer;
  FrameHeader frame =
      member->frame(FrameKind::Data, {message.space, nextSerial_, message.tag}, message.size);
  frame.flags = kFirst | kLast;
  frame.length = message.size;
  const bool sent = peer.trySend(frame, message.data, 0);
  if (sent) {
    peer.spend(message.size + kFrameCost);
    peer.flush();
    if (peer.departed(peer.position())) {
      nextSerial_++;
      return Outcome{nullptr, rank, message.size};
    }
  }
  agenda_.critical([&] { send(message, rank, listener); });
  if (sent) {
    static_cast<Send&>(*active_[Operation::kSend].back()).skipToDeparture();
  }
  return std::nullopt;
}

std::optional<Outcome> Group::receiveOrStart(const Message& message, int rank, Listener& listener,
                                             std::optional<Patience> patience) {
  // Messages that came earlier, and receives that were posted earlier, match first.
  const bool isFirst = early_.empty() && active_[Operation::kReceive].empty();
  if (const Member* member = patience && isFirst ? expressPartner(message, rank) : nullptr) {
    FrameHeader longest{};
    longest.kind = FrameKind::Data;
    longest.flags = kFirst | kLast;
    longest.space = message.space;
    longest.length = std::min(message.size, kMostExpressBytes);
    longest.group = number_;
    longest.source = rank;
    longest.tag = message.tag;
    Peer& peer = *member->peer;
    const char* payload = nullptr;
    Peer::Arrival arrival = peer.expectMessage(longest, payload);
    while (arrival == Peer::Arrival::Pending && patience->pause()) {
      arrival = peer.expectMessage(longest, payload);
    }
    if (arrival == Peer::Arrival::Whole) {
      const size_t size = peer.header().length;
      std::copy_n(payload, size, message.data);
      peer.takeWhole();
      peer.flush();
      return Outcome{nullptr, rank, size};
    }
  }
  receive(message, {&rank, 1}, listener);
  return std::nullopt;
}

}  // namespace regloo
