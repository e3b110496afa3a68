#include "engine/ops/inline_messages.h"

#include <algorithm>

#include "engine/exec/inline_executor.h"
#include "engine/pack/payload.h"

namespace regloo {

bool sendInline(Member& destination, const Message& message, uint32_t serial) {
  Peer& peer = *destination.peer;
  // It must not overtake an earlier send.
  if (destination.openSends > 0 || message.size > kMostInlineBytes ||
      message.size + kFrameCost > peer.credit().available() ||
      (peer.packing().mayPay(message.size) && packingFor(message.type, gloo::Compression::Auto)) ||
      (peer.sharesMemory() && heap::Span(message.data, message.size))) {
    return false;
  }
  FrameHeader frame =
      destination.frame(FrameKind::Data, {message.space, serial, message.tag}, message.size);
  frame.flags = kFirst | kLast;
  frame.length = message.size;
  if (!peer.writer().trySend(frame, message.data, 0)) {
    return false;
  }
  peer.credit().spend(message.size + kFrameCost);
  peer.flush();
  return true;
}

std::optional<size_t> receiveInline(const Member& source, uint32_t group, const Message& message,
                                    SpinWait& spin) {
  FrameHeader longest{};
  longest.kind = FrameKind::Data;
  longest.flags = kFirst | kLast;
  longest.space = message.space;
  longest.length = std::min(message.size, kMostInlineBytes);
  longest.group = group;
  longest.source = source.rank;
  longest.tag = message.tag;
  Peer& peer = *source.peer;
  const char* payload = nullptr;
  FrameReader::Arrival arrival = peer.reader().expectMessage(longest, payload);
  while (arrival == FrameReader::Arrival::Pending && spin.pause()) {
    arrival = peer.reader().expectMessage(longest, payload);
  }
  if (arrival != FrameReader::Arrival::Whole) {
    return std::nullopt;
  }
  const size_t size = peer.reader().header().length;
  std::copy_n(payload, size, message.data);
  peer.reader().takeWhole();
  peer.flush();
  return size;
}

}  // namespace regloo
