#include "transport/rdma/stream.h"

#include <algorithm>

namespace regloo::rdma {
namespace {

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
      window_(poller.rail(0).rationsReceives(), wires.size(), terms.packetBytes),
      held_(wires.size()) {}

std::optional<Slot> Stream::takeSlot(size_t rail, Pool::Size size) {
  const size_t held = held_[rail][size];
  return held < kMostSendsOnWire / 2 ? poller_.rail(rail).pool().take(size, held) : std::nullopt;
}

bool Stream::launch(size_t rail, Slot slot, PacketHeader::Kind kind, uint32_t sequence,
                    size_t bytes, bool more) {
  const Pool& pool = poller_.rail(rail).pool();
  const PacketHeader header{terms_.remoteToken, window_.limit(), sequence, kind};
  std::memcpy(pool.data(slot), &header, sizeof header);
  stalled_ =
      !poller_.send(terms_.token, rail, *wires_.find(rail), slot, sizeof header + bytes, more);
  if (stalled_) {
    poller_.wake();
    return false;
  }
  reported_ = header.limit;
  held_[rail][pool.sizeOf(slot)]++;
  flights_.push_back({rail, slot, kind == PacketHeader::kData ? bytes : 0, false});
  return true;
}

size_t Stream::batchBytes() const {
  const size_t packets = (allowed_ - spent_) / window_.costOf(payloadBytes());
  return std::clamp<size_t>(packets, 1, poller_.rail(0).batchSize()) * payloadBytes();
}

size_t Stream::sendBatch(ByteSpan& head, ByteSpan& body) {
  constexpr size_t kSmallPayload = Pool::kSmallBytes - sizeof(PacketHeader);
  size_t bytes = std::min(head.size + body.size, payloadBytes());
  if (bytes == 0 || !hasCreditFor(bytes)) {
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

  // Only the last packet of a batch asks for a completion, so the next must be sure to follow.
  Pool& pool = poller_.rail(rail).pool();
  size_t taken = 0;
  for (size_t place = 1; slot; place++) {
    char* const payload = pool.data(*slot) + sizeof(PacketHeader);
    copyFrom(body, copyFrom(head, payload, payload + bytes), payload + bytes);
    const size_t next = std::min(head.size + body.size, payloadBytes());
    const bool more = place < poller_.rail(rail).batchSize() && next > kSmallPayload &&
                      spent_ + window_.costOf(bytes) + window_.costOf(next) <= allowed_ &&
                      held_[rail][Pool::kLarge] + 1 < kMostSendsOnWire / 2 &&
                      pool.sizeOf(*slot) == Pool::kLarge &&
                      pool.has(Pool::kLarge, held_[rail][Pool::kLarge] + 1);
    if (!launch(rail, *slot, PacketHeader::kData, nextSequence_, bytes, more)) {
      return taken;
    }
    nextSequence_++;
    spent_ += window_.costOf(bytes);
    taken += std::exchange(bytes, next);
    slot = more ? takeSlot(rail, Pool::kLarge) : std::nullopt;
  }
  return taken;
}

size_t Stream::send(ByteSpan head, ByteSpan body) {
  renewWindow();
  size_t taken = 0;
  while (const size_t bytes = sendBatch(head, body)) {
    taken += bytes;
    if (stalled_) {
      break;
    }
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

void Stream::renewWindow() {
  if (window_.isDue()) {
    poller_.repost();
    window_.renew(poller_.receivesForLink());
  }
}

void Stream::returnCredit() {
  renewWindow();
  if (reported_ < window_.limit()) {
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
  if (header.limit > spent_ + window_.mostCost()) {
    throw gloo::IoException("it claims to have read more than was sent");
  }
  allowed_ = std::max(allowed_, header.limit);
  if (header.kind != PacketHeader::kData) {
    return;
  }
  const size_t place = header.sequence - nextRead_;
  arrived_ += window_.costOf(payload.bytes().size());
  if (payload.bytes().empty() || arrived_ > window_.limit() ||
      place >= window_.mostCost() / kPacketCost || (place < arrivals_.size() && arrivals_[place])) {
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
    window_.noteRead(std::exchange(offset_, 0) + size);
    arrivals_.pop_front();
    nextRead_++;
  }
}

}  // namespace regloo::rdma
