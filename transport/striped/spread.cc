// Writing to a stream's sockets.
//
// A collective often waits for the last byte of a message, so each send is cut up such that all
// lanes should run dry together: each is filled to its share of all that they hold. A lane that
// drains faster gets more that way, and its share is its part of the recent bytes.

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <array>
#include <functional>

#include "gloo/common/logging.h"
#include "os/proof.h"
#include "transport/striped/stream.h"

namespace regloo::striped {
namespace {

// What all lanes together may have waiting in this host. Grants and TCP's acknowledgements queue
// behind it, so more would slow the data that comes the other way.
constexpr size_t kQueuedBytes = size_t{256} << 10;
constexpr size_t kLeastPart = size_t{16} << 10;
constexpr size_t kLeastWeight = size_t{16} << 10;  // A lane that has had nothing gets its chance.
constexpr size_t kRecentBytes = size_t{4} << 20;
constexpr size_t kSliverBytes = 1024;
constexpr size_t kManyParcels = 64;

// Bytes in the queue of a card or a shaper count as sent, but have yet to take their time.
size_t queuedForCard(int descriptor) {
  std::array<uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t size = sizeof memory;
  ::getsockopt(descriptor, SOL_SOCKET, SO_MEMINFO, memory.data(), &size);
  return memory[SK_MEMINFO_WMEM_ALLOC];
}

void drop(ByteSpan& head, ByteSpan& body, size_t size) {
  const size_t ofHead = std::min(size, head.size);
  head = {head.data + ofHead, head.size - ofHead};
  body = {body.data + (size - ofHead), body.size - (size - ofHead)};
}

void keep(ByteSpan& head, ByteSpan& body, size_t size) {
  head.size = std::min(head.size, size);
  body.size = std::min(body.size, size - head.size);
}

}  // namespace

size_t Stream::send(ByteSpan head, ByteSpan body, uint64_t bodyId) {
  if (!guided()) {
    const size_t taken = first()->send(head, body, bodyId);
    sockets_[kFirst].written += taken;
    return taken;
  }
  if (!writeBacklog() || head.size + body.size == 0) {
    return 0;
  }
  if (parcels_.size() >= kManyParcels) {
    unsent();
  }
  if (isBulk(head.size + body.size)) {
    if (const size_t taken = spread(head, body); taken > 0 || !lanes_.empty()) {
      writeBacklog();
      return taken;
    }
  }
  return sendOnGuide(head, body);
}

// The odd ends of a large message stay on the lanes, so that directions do not queue behind them.
bool Stream::isBulk(size_t size) {
  if (size < kSliverBytes) {
    return false;
  }
  return inBulk_ = size >= kBulkBytes || (inBulk_ && unsent() > 0);
}

Stream::Waiting Stream::measureLanes() {
  Waiting waiting;
  for (const uint32_t place : lanes_) {
    Socket& lane = sockets_[place];
    const size_t unsent = lane.link->unsent();
    lane.inHost = unsent + queuedForCard(lane.descriptor);
    waiting.unsent += unsent;
    waiting.inHost += lane.inHost;
  }
  return waiting;
}

void Stream::findNeeds(size_t size, bool queuesInHost) {
  needs_.clear();
  size_t total = size;
  size_t weights = 0;
  for (const uint32_t place : lanes_) {
    const Socket& lane = sockets_[place];
    // The second sees queues beyond the host, but also counts bytes that have arrived while their
    // acknowledgement waits behind the other end's data.
    const size_t held = queuesInHost ? lane.inHost : lane.link->unacknowledged();
    needs_.push_back({place, -static_cast<int64_t>(held)});
    total += held;
    weights += lane.recent + kLeastWeight;
  }
  for (Need& need : needs_) {
    const size_t weight = sockets_[need.place].recent + kLeastWeight;
    need.bytes += static_cast<int64_t>(total * weight / weights);
  }
  std::ranges::sort(needs_, std::greater(), &Need::bytes);
}

size_t Stream::spread(ByteSpan head, ByteSpan body) {
  const Waiting waiting = measureLanes();
  awaitsCard_ = waiting.inHost > kQueuedBytes && waiting.unsent <= kQueuedBytes;
  if (waiting.inHost > kQueuedBytes) {
    // A lane that has been reset never drains, and only a send reveals that.
    const uint32_t fullest =
        std::ranges::max(lanes_, {}, [&](uint32_t place) { return sockets_[place].inHost; });
    sendOnLane(fullest, {}, {}, 0);
    return sockets_[fullest].unwritable ? spread(head, body) : 0;
  }
  keep(head, body, 2 * pieceBytes_);
  const size_t size = head.size + body.size;
  findNeeds(size, waiting.inHost >= kQueuedBytes / 4);
  size_t taken = 0;
  for (auto need = needs_.begin(); need != needs_.end() && taken < size; ++need) {
    const size_t part = std::max<int64_t>(need->bytes, kLeastPart);
    const size_t sent =
        sendOnLane(need->place, head, body, taken + part + kLeastPart / 2 > size ? size : part);
    drop(head, body, sent);
    taken += sent;
  }
  return taken;
}

size_t Stream::sendOnLane(uint32_t place, ByteSpan head, ByteSpan body, size_t most) {
  Socket& lane = sockets_[place];
  keep(head, body, most);
  size_t size = 0;
  try {
    size = lane.link->send(head, body, 0);
  } catch (const gloo::IoException& error) {
    // If bytes were lost with it, the reader finds that out.
    GLOO_DEBUG("Going on without one socket of a link: ", error.what());
    lane.unwritable = true;
    std::erase(lanes_, place);
  }
  if (size == 0) {
    return 0;
  }
  lane.written += size;
  tell({viewOf(Direction{place, static_cast<uint32_t>(size)}).data(), sizeof(Direction)});
  noteParcel(place, size);
  lane.recent += size;
  recent_ += size;
  if (recent_ > kRecentBytes) {
    recent_ = 0;
    for (Socket& socket : sockets_) {
      recent_ += socket.recent /= 2;
    }
  }
  return size;
}

size_t Stream::sendOnGuide(ByteSpan head, ByteSpan body) {
  keep(head, body, pieceBytes_);
  const size_t size = head.size + body.size;
  Socket& guide = sockets_[kGuide];
  tell({viewOf(Direction{kGuide, static_cast<uint32_t>(size)}).data(), sizeof(Direction)});
  tell(head);
  const size_t sent = guide.link->send({backlog_.data(), backlog_.size()}, body, 0);
  const size_t ofBody = sent - std::min(sent, backlog_.size());
  backlog_.erase(backlog_.begin(), backlog_.begin() + static_cast<ptrdiff_t>(sent - ofBody));
  guide.written += ofBody;
  tell({body.data + ofBody, body.size - ofBody});
  noteParcel(kGuide, size);
  return size;
}

void Stream::tell(ByteSpan bytes) {
  backlog_.insert(backlog_.end(), bytes.data, bytes.data + bytes.size);
  sockets_[kGuide].written += bytes.size;
}

bool Stream::writeBacklog() {
  if (!backlog_.empty()) {
    const size_t sent = sockets_[kGuide].link->send({backlog_.data(), backlog_.size()}, {}, 0);
    backlog_.erase(backlog_.begin(), backlog_.begin() + static_cast<ptrdiff_t>(sent));
  }
  return backlog_.empty();
}

// It must not throw, as what has arrived is still to be read.
void Stream::flush() {
  try {
    writeBacklog();
  } catch (const gloo::IoException&) {
    sockets_[kGuide].unwritable = true;
  }
}

void Stream::noteParcel(uint32_t place, size_t size) {
  Parcel parcel{place, sockets_[place].written, sockets_[kGuide].written, size};
  if (parcels_.size() >= kManyParcels && parcels_.back().place == place) {
    parcel.size += parcels_.back().size;
    parcels_.pop_back();
  }
  parcels_.push_back(parcel);
  parcelled_ += size;
}

bool Stream::hasLeft(uint32_t place, uint64_t end) {
  Socket& socket = sockets_[place];
  if (socket.departed < end) {
    const uint64_t held = socket.link->unsent() + (place == kGuide ? backlog_.size() : 0);
    socket.departed = socket.written - std::min(held, socket.written);
  }
  return socket.departed >= end;
}

// Whatever comes after a byte that has not left would be lost with it.
size_t Stream::unsent() {
  if (!guided()) {
    return first()->unsent();
  }
  auto next = parcels_.begin();
  for (; next != parcels_.end() && hasLeft(next->place, next->socketEnd) &&
         hasLeft(kGuide, next->guideEnd);
       ++next) {
    parcelled_ -= next->size;
  }
  parcels_.erase(parcels_.begin(), next);
  const bool isOnFirst = !parcels_.empty() && parcels_.front().place == kFirst;
  return parcelled_ - (isOnFirst ? sockets_[kFirst].departed : 0);
}

// Any lane may hold the oldest byte.
size_t Stream::unacknowledged() {
  if (!guided()) {
    return first()->unacknowledged();
  }
  const auto holdsAny = [](const Socket& socket) {
    return socket.link && !socket.unwritable && socket.link->unacknowledged() > 0;
  };
  return !backlog_.empty() || std::ranges::any_of(sockets_, holdsAny) ? SIZE_MAX : 0;
}

// Returns whether the socket has been armed. An idle or broken one would be ready for ever.
bool Stream::awaitDeparture(Socket& socket) {
  const bool hasBacklog = &socket == &sockets_[kGuide] && !backlog_.empty();
  if (!socket.link || socket.unwritable || (!hasBacklog && socket.link->unsent() == 0)) {
    return false;
  }
  try {
    socket.link->send({}, {}, 0);
  } catch (const gloo::IoException&) {
    socket.unwritable = true;
    return false;
  }
  socket.link->arm(true);
  return true;
}

}  // namespace regloo::striped
