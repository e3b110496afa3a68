#include "transport/striped/spreader.h"

#include <array>
#include <functional>

#include "gloo/common/logging.h"
#include "kernels/workers.h"
#include "os/net/socket.h"
#include "os/proof.h"

namespace regloo::striped {
namespace {

// What all stripes together may have waiting in this host. Grants and TCP's acknowledgements queue
// behind it, so more would slow the data that comes the other way.
constexpr size_t kQueuedBytes = size_t{256} << 10;
constexpr size_t kLeastPart = size_t{16} << 10;
constexpr size_t kLeastWeight = size_t{16} << 10;  // A stripe that has had nothing gets its chance.
constexpr size_t kRecentBytes = size_t{4} << 20;
constexpr size_t kSliverBytes = 1024;
constexpr size_t kManyChunks = 64;
constexpr std::chrono::milliseconds kCheckInterval{100};

bool mayHaveLostBytes(const Socket& broken) {
  return broken.written > 0 && broken.link->unacknowledged() > 0;
}

}  // namespace

void Spreader::open(uint32_t place) {
  sockets_[place].open = true;
  if (place == kControl) {
    const uint64_t written = sockets_[kFirst].written;
    chunks_.push_back({kFirst, written, 0, written});
    inChunks_ = written;
    tell({viewOf(written).data(), sizeof written});
  } else {
    stripes_.push_back(place);
    tell({viewOf(Direction{place, 0}).data(), sizeof(Direction)});
  }
}

void Spreader::hearOfStripe(uint32_t place) {
  if (!std::exchange(sockets_[place].open, true)) {
    return stripes_.push_back(place);
  }
  std::erase(stripes_, place);
  if (!loss_ && mayHaveLostBytes(sockets_[place])) {
    loss_ = std::make_exception_ptr(
        gloo::transport::Reset("one of the link's sockets was reset at its other end"));
  }
}

size_t Spreader::send(ByteSpan head, ByteSpan body, uint64_t bodyId) {
  if (!hasOpenControl(sockets_)) {
    const size_t taken = sockets_[kFirst].link->send(head, body, bodyId);
    sockets_[kFirst].written += taken;
    return taken;
  }
  if (!writeBacklog() || head.size + body.size == 0) {
    return 0;
  }
  if (chunks_.size() >= kManyChunks) {
    unsent();
  }
  if (isBulk(head.size + body.size)) {
    if (const size_t taken = spread(head, body); taken > 0 || !stripes_.empty()) {
      writeBacklog();
      rate_.add(taken);
      return taken;
    }
  }
  return sendOnControl(head, body);
}

// The odd ends of a large message stay on the stripes, so that directions do not queue behind them.
bool Spreader::isBulk(size_t size) {
  if (size < kSliverBytes) {
    return false;
  }
  return inBulk_ = size >= kBulkBytes || (inBulk_ && unsent() > 0);
}

Spreader::Waiting Spreader::measureStripes() {
  Waiting waiting;
  for (const uint32_t place : stripes_) {
    Socket& stripe = sockets_[place];
    const size_t unsent = stripe.link->unsent();
    stripe.inHost = unsent + bytesQueuedForNic(stripe.descriptor);
    waiting.unsent += unsent;
    waiting.inHost += stripe.inHost;
  }
  return waiting;
}

void Spreader::findNeeds(size_t size, bool queuesInHost) {
  needs_.clear();
  size_t total = size;
  size_t weights = 0;
  for (const uint32_t place : stripes_) {
    const Socket& stripe = sockets_[place];
    // The second sees queues beyond the host, but also counts bytes that have arrived while their
    // acknowledgement waits behind the other end's data.
    const size_t held = queuesInHost ? stripe.inHost : stripe.link->unacknowledged();
    needs_.push_back({place, -static_cast<int64_t>(held)});
    total += held;
    weights += stripe.recent + kLeastWeight;
  }
  for (Need& need : needs_) {
    const size_t weight = sockets_[need.place].recent + kLeastWeight;
    need.bytes += static_cast<int64_t>(total * weight / weights);
  }
  std::ranges::sort(needs_, std::greater(), &Need::bytes);
}

size_t Spreader::threads() const {
  return local_ || rate_.fast() ? std::max<size_t>(std::min(Workers::width(), stripes_.size()), 1)
                                : 1;
}

size_t Spreader::pieceBytes() const {
  return threads() > 1 ? 2 * pieceBytes_ * threads() : pieceBytes_;
}

size_t Spreader::spread(ByteSpan head, ByteSpan body) {
  const Waiting waiting = measureStripes();
  const size_t most = threads() > 1 ? pieceBytes() : kQueuedBytes;
  awaitsNic_ = waiting.inHost > most && waiting.unsent <= most;
  if (waiting.inHost > most) {
    // A stripe that has been reset never drains, and only a send reveals that.
    const uint32_t fullest =
        std::ranges::max(stripes_, {}, [&](uint32_t place) { return sockets_[place].inHost; });
    sendOnStripe(fullest, {}, {}, 0);
    return sockets_[fullest].unwritable ? spread(head, body) : 0;
  }
  if (threads() > 1 && body.size >= threads() * Workers::kLeastPartBytes) {
    return spreadAtOnce(head, body);
  }
  keepFirst(head, body, 2 * pieceBytes_);
  const size_t size = head.size + body.size;
  findNeeds(size, waiting.inHost >= kQueuedBytes / 4);
  size_t taken = 0;
  for (auto need = needs_.begin(); need != needs_.end() && taken < size; ++need) {
    const size_t part = std::max<int64_t>(need->bytes, kLeastPart);
    const size_t sent =
        sendOnStripe(need->place, head, body, taken + part + kLeastPart / 2 > size ? size : part);
    dropFirst(head, body, sent);
    taken += sent;
  }
  return taken;
}

// The emptiest stripes get equal parts, and a thread each. The control socket fills the gap that
// one of them leaves by not taking its whole part.
size_t Spreader::spreadAtOnce(ByteSpan head, ByteSpan body) {
  struct Part {
    uint32_t place;
    ByteSpan head;
    ByteSpan body;
    size_t sent;
  };
  keepFirst(head, body, head.size + pieceBytes());
  std::ranges::sort(stripes_, {}, [&](uint32_t place) { return sockets_[place].inHost; });
  std::array<Part, Workers::kMostThreads> parts{};
  size_t count = std::min(Workers::width(), stripes_.size());
  for (size_t index = 0; index < count; index++) {
    const size_t size = head.size + body.size / (count - index);
    parts[index] = {stripes_[index], head, body, 0};
    keepFirst(parts[index].head, parts[index].body, size);
    dropFirst(head, body, size);
  }
  Workers::forEach(count, [&](size_t index) {
    Part& part = parts[index];
    part.sent = write(sockets_[part.place], part.head, part.body);
  });
  for (; count > 0 && parts[count - 1].sent == 0; count--) {
    noteWritten(parts[count - 1].place, 0);
  }
  size_t taken = 0;
  for (size_t index = 0; index < count; index++) {
    Part& part = parts[index];
    noteWritten(part.place, part.sent);
    taken += part.sent;
    dropFirst(part.head, part.body, part.sent);
    while (index + 1 < count && part.head.size + part.body.size > 0) {
      const size_t size = sendOnControl(part.head, part.body);
      dropFirst(part.head, part.body, size);
      taken += size;
    }
  }
  return taken;
}

size_t Spreader::sendOnStripe(uint32_t place, ByteSpan head, ByteSpan body, size_t most) {
  keepFirst(head, body, most);
  const size_t size = write(sockets_[place], head, body);
  noteWritten(place, size);
  return size;
}

size_t Spreader::write(Socket& stripe, ByteSpan head, ByteSpan body) try {
  return stripe.link->send(head, body, 0);
} catch (const gloo::IoException& error) {
  // If bytes were lost with it, `findResets` or the other end's reader finds that out.
  GLOO_DEBUG("Going on without one socket of a link: ", error.what());
  stripe.unwritable = true;
  return 0;
}

void Spreader::noteWritten(uint32_t place, size_t size) {
  Socket& stripe = sockets_[place];
  if (stripe.unwritable) {
    retire(place);
  }
  if (size == 0) {
    return;
  }
  stripe.written += size;
  tell({viewOf(Direction{place, static_cast<uint32_t>(size)}).data(), sizeof(Direction)});
  noteChunk(place, size);
  stripe.recent += size;
  recent_ += size;
  if (recent_ > kRecentBytes) {
    recent_ = 0;
    for (Socket& socket : sockets_) {
      recent_ += socket.recent /= 2;
    }
  }
}

// The other end may not have been reset, and would lose what it wrote there.
void Spreader::retire(uint32_t place) {
  if (std::erase(stripes_, place) > 0) {
    tell({viewOf(Direction{place, 0}).data(), sizeof(Direction)});
  }
}

// A reset may reach only the sender, who does not read the socket and has no more to write to it.
// The other end would then wait for the lost bytes for ever.
void Spreader::findResets(bool controlIsRead) {
  if (loss_) {
    std::rethrow_exception(loss_);
  }
  if (!hasOpenControl(sockets_) || Clock::now() < nextCheck_) {
    return;
  }
  for (uint32_t place = 0; place < sockets_.size(); place++) {
    Socket& socket = sockets_[place];
    try {
      if (checks(place, controlIsRead)) {
        socket.link->send({}, {}, 0);
      }
    } catch (const gloo::IoException&) {
      socket.reset = true;
      loss_ = mayHaveLostBytes(socket) ? std::current_exception() : loss_;
      retire(place);
    }
  }
  nextCheck_ = Clock::now() + kCheckInterval;
}

// A control socket that is read shows its end in its turn.
bool Spreader::checks(uint32_t place, bool controlIsRead) const {
  return hasOpenControl(sockets_) && sockets_[place].link && !sockets_[place].reset &&
         (place != kControl || !controlIsRead);
}

size_t Spreader::sendOnControl(ByteSpan head, ByteSpan body) {
  keepFirst(head, body, pieceBytes_);
  const size_t size = head.size + body.size;
  Socket& control = sockets_[kControl];
  tell({viewOf(Direction{kControl, static_cast<uint32_t>(size)}).data(), sizeof(Direction)});
  tell(head);
  const size_t sent = control.link->send(backlog_.bytes(), body, 0);
  const size_t ofBody = sent - std::min(sent, backlog_.size());
  backlog_.drop(sent - ofBody);
  control.written += ofBody;
  tell({body.data + ofBody, body.size - ofBody});
  noteChunk(kControl, size);
  return size;
}

void Spreader::tell(ByteSpan bytes) {
  backlog_.append(bytes);
  sockets_[kControl].written += bytes.size;
}

bool Spreader::writeBacklog() {
  return backlog_.writeTo(
      [&](ByteSpan bytes) { return sockets_[kControl].link->send(bytes, {}, 0); });
}

// It must not throw, as what has arrived is still to be read.
void Spreader::flush() {
  try {
    writeBacklog();
  } catch (const gloo::IoException&) {
    sockets_[kControl].unwritable = true;
  }
}

void Spreader::noteChunk(uint32_t place, size_t size) {
  Chunk chunk{place, sockets_[place].written, sockets_[kControl].written, size};
  if (chunks_.size() >= kManyChunks && chunks_.back().place == place) {
    chunk.size += chunks_.back().size;
    chunks_.pop_back();
  }
  chunks_.push_back(chunk);
  inChunks_ += size;
  chunked_ += size;
}

bool Spreader::hasLeft(uint32_t place, uint64_t end) {
  Socket& socket = sockets_[place];
  if (socket.departed < end) {
    const uint64_t held = socket.link->unsent() + (place == kControl ? backlog_.size() : 0);
    socket.departed = socket.written - std::min(held, socket.written);
  }
  return socket.departed >= end;
}

// Whatever comes after a byte that has not left would be lost with it.
size_t Spreader::unsent() {
  if (!hasOpenControl(sockets_)) {
    return sockets_[kFirst].link->unsent();
  }
  auto next = chunks_.begin();
  for (; next != chunks_.end() && hasLeft(next->place, next->socketEnd) &&
         hasLeft(kControl, next->controlEnd);
       ++next) {
    inChunks_ -= next->size;
  }
  chunks_.erase(chunks_.begin(), next);
  const bool isOnFirst = !chunks_.empty() && chunks_.front().place == kFirst;
  return inChunks_ - (isOnFirst ? sockets_[kFirst].departed : 0);
}

// Any stripe may hold the oldest byte. So the stream counts as acknowledged up to a mark once all
// sockets are, and the mark then moves to its end.
size_t Spreader::unacknowledged() {
  if (!hasOpenControl(sockets_)) {
    return sockets_[kFirst].link->unacknowledged();
  }
  const auto hasPassedMark = [&](const Socket& socket) {
    const size_t queued = &socket == &sockets_[kControl] ? backlog_.size() : 0;
    return !socket.link || socket.marked == 0 ||
           socket.marked + queued + socket.link->unacknowledged() <= socket.written;
  };
  const uint64_t end = sockets_[kFirst].written + chunked_;
  while (acknowledged_ < end && std::ranges::all_of(sockets_, hasPassedMark)) {
    acknowledged_ = std::exchange(mark_, end);
    for (Socket& socket : sockets_) {
      socket.marked = socket.written;
    }
  }
  return end - acknowledged_;
}

bool Spreader::arm(bool sending) {
  if (sending || !backlog_.empty()) {
    for (Socket& socket : sockets_) {
      socket.awaited = awaitDeparture(socket);
    }
  }
  return !loss_ && !(sending && awaitsNic_);
}

// Returns whether the socket has been armed. An idle or broken one would be ready for ever.
bool Spreader::awaitDeparture(Socket& socket) {
  const bool hasBacklog = &socket == &sockets_[kControl] && !backlog_.empty();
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
