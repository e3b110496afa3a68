#include "transport/rdma/stream.h"

#include <algorithm>

namespace regloo::rdma {
namespace {

constexpr size_t kWindowPackets = 16;  // For each rail.
// Several packets at the largest MTU, so that unequal MTUs show at once.
constexpr size_t kProbeBytes = 12 << 10;

char* copyFrom(ByteSpan& source, char* destination, const char* end) {
  const size_t size = std::min<size_t>(source.size, end - destination);
  destination = std::copy_n(source.data, size, destination);
  source = {source.data + size, source.size - size};
  return destination;
}

}  // namespace

Stream::Stream(CompletionPoller& poller, const WireSet& wires, const Terms& terms)
    : poller_(poller),
      wires_(wires),
      terms_(terms),
      window_(kWindowPackets * wires.size() * (terms.packetBytes + kPacketCost)),
      held_(wires.size()) {}

std::optional<Slot> Stream::takeSlot(size_t rail, Pool::Size size) {
  const size_t held = held_[rail][size];
  return held < kMostSendsOnWire / 2 ? poller_.rail(rail).pool().take(size, held) : std::nullopt;
}

bool Stream::launch(size_t rail, Slot slot, PacketHeader::Kind kind, uint32_t sequence,
                    size_t bytes) {
  const Pool& pool = poller_.rail(rail).pool();
  const PacketHeader header{terms_.remoteToken, consumed_, sequence, kind};
  std::memcpy(pool.data(slot), &header, sizeof header);
  stalled_ = !poller_.send(terms_.token, rail, *wires_.find(rail), slot, sizeof header + bytes);
  if (stalled_) {
    poller_.wake();
    return false;
  }
  reported_ = consumed_;
  held_[rail][pool.sizeOf(slot)]++;
  flights_.push_back({rail, slot, kind == PacketHeader::kData ? bytes : 0, false});
  return true;
}

size_t Stream::sendPacket(ByteSpan& head, ByteSpan& body) {
  constexpr size_t kSmallPayload = Pool::kSmallBytes - sizeof(PacketHeader);
  size_t bytes = std::min(head.size + body.size, payloadBytes());
  if (bytes == 0 || spent_ - repaid_ + bytes + kPacketCost > window_) {
    return 0;
  }
  const std::vector<size_t>& rails = wires_.rails();
  size_t rail = rails.front();
  std::optional<Slot> slot;
  for (size_t turn = 0; bytes > kSmallPayload && !slot && turn < rails.size(); turn++) {
    rail = rails[nextRail_++ % rails.size()];
    slot = takeSlot(rail, Pool::kLarge);
  }
  // Peers that have stopped may hold all large slots for good. Small ones then keep this link
  // alive.
  if (!slot && (bytes <= kSmallPayload || flights_.empty())) {
    bytes = std::min(bytes, kSmallPayload);
    slot = takeSlot(rail, Pool::kSmall);
  }
  if (!slot) {
    return 0;
  }
  char* const payload = poller_.rail(rail).pool().data(*slot) + sizeof(PacketHeader);
  copyFrom(body, copyFrom(head, payload, payload + bytes), payload + bytes);
  if (!launch(rail, *slot, PacketHeader::kData, nextSequence_, bytes)) {
    return 0;
  }
  nextSequence_++;
  spent_ += bytes + kPacketCost;
  return bytes;
}

size_t Stream::send(ByteSpan head, ByteSpan body) {
  size_t taken = 0;
  while (const size_t bytes = sendPacket(head, body)) {
    taken += bytes;
  }
  return taken;
}

bool Stream::sendProbe(size_t rail, Pool::Size size) {
  const std::optional<Slot> slot = takeSlot(rail, size);
  if (!slot) {
    return false;
  }
  // The slot has held other peers' data.
  const size_t bytes = size == Pool::kLarge ? std::min(kProbeBytes, payloadBytes()) : 0;
  std::memset(poller_.rail(rail).pool().data(*slot) + sizeof(PacketHeader), 0, bytes);
  return launch(rail, *slot, PacketHeader::kProbe, rail, bytes);
}

void Stream::returnCredit() {
  if (consumed_ - reported_ >= window_ / 4) {
    const size_t rail = wires_.rails().front();
    if (const std::optional<Slot> slot = takeSlot(rail, Pool::kSmall)) {
      launch(rail, *slot, PacketHeader::kCredit, 0, 0);
    }
  }
}

size_t Stream::unsent() const {
  size_t bytes = 0;
  for (const Flight& flight : flights_) {
    bytes += bytes > 0 || !flight.landed ? flight.dataBytes : 0;
  }
  return bytes;
}

uint32_t Stream::departedPackets() const {
  return nextSequence_ -
         std::ranges::count_if(flights_, [](const Flight& flight) { return flight.dataBytes > 0; });
}

void Stream::onSent(size_t rail, Slot slot) {
  held_[rail][poller_.rail(rail).pool().sizeOf(slot)]--;
  const auto flight = std::ranges::find_if(flights_, [&](const Flight& next) {
    return !next.landed && next.rail == rail && next.slot == slot;
  });
  flight->landed = true;
  flights_.erase(flights_.begin(), std::ranges::find(flights_, false, &Flight::landed));
}

void Stream::forget(size_t rail) {
  std::erase_if(flights_,
                [&](const Flight& flight) { return flight.rail == rail || flight.landed; });
}

void Stream::onPacket(const PacketHeader& header, Payload payload) {
  if (header.consumed > spent_) {
    throw gloo::IoException("it claims to have read more than was sent");
  }
  repaid_ = std::max(repaid_, header.consumed);
  if (header.kind != PacketHeader::kData) {
    return;
  }
  const size_t place = header.sequence - nextRead_;
  arrived_ += payload.bytes().size() + kPacketCost;
  if (payload.bytes().empty() || arrived_ - consumed_ > window_ || place >= window_ / kPacketCost ||
      (place < arrivals_.size() && arrivals_[place])) {
    throw gloo::IoException("it sent a packet outside its window");
  }
  arrivals_.resize(std::max(arrivals_.size(), place + 1));
  arrivals_[place] = std::move(payload);
}

ByteSpan Stream::front() const {
  if (arrivals_.empty() || !arrivals_.front()) {
    return {};
  }
  const std::span<const char> bytes = arrivals_.front()->bytes();
  return {bytes.data() + offset_, bytes.size() - offset_};
}

void Stream::release(size_t size) {
  if (size < front().size) {
    offset_ += size;
  } else if (size > 0) {
    consumed_ += std::exchange(offset_, 0) + size + kPacketCost;
    arrivals_.pop_front();
    nextRead_++;
  }
}

}  // namespace regloo::rdma
