// A stream's sockets, and reading from them.

#include "transport/striped/stream.h"

#include <sys/socket.h>

#include <bit>
#include <cstring>

#include "kernels/workers.h"
#include "os/net/socket.h"
#include "os/proof.h"

namespace regloo::striped {
namespace {

constexpr int kStripeRoomBytes = 1 << 20;
constexpr size_t kMostGatheredBytes = size_t{2} << 20;

// A stripe must go on receiving until its turn to be read. Unlike SO_RCVBUF, this is not cut down
// to net.core.rmem_max, and leaves the kernel free to grow the buffer further.
void makeRoom(int socket) {
  for (const int bytes : {kStripeRoomBytes, 1}) {
    ::setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
  }
}

int descriptorOf(Link& link) {
  const int descriptor = link.arm(false).fd;
  link.disarm(false);
  return descriptor;
}

bool isEmpty(size_t bytes) {
  return bytes == 0;
}

bool isEmpty(ByteSpan bytes) {
  return bytes.size == 0;
}

[[noreturn]] void throwMalformed() {
  throw gloo::IoException("it sent malformed directions for its striped sockets");
}

}  // namespace

Stream::Stream(std::unique_ptr<Link> first, bool local)
    : sockets_(1), pieceBytes_(first->pieceBytes()), local_(local) {
  sockets_[kFirst].descriptor = descriptorOf(*first);
  sockets_[kFirst].link = std::move(first);
}

void Stream::prepareFor(uint32_t place) {
  if (place < kControl || place >= kFirstStripe + kMostStripes ||
      (place < sockets_.size() && sockets_[place].open)) {
    throw gloo::IoException("the link has no place for this socket");
  }
  if (!pollSet_) {
    pollSet_.emplace();
  }
  sockets_.resize(std::max<size_t>(sockets_.size(), place + 1));
}

void Stream::adopt(uint32_t place, std::unique_ptr<Link> socket) {
  prepareFor(place);
  Socket& adopted = sockets_[place];
  pollSet_->change(adopted.descriptor, adopted.watched, 0);
  adopted = {};
  adopted.descriptor = descriptorOf(*socket);
  adopted.link = std::move(socket);
  if (place == kControl) {
    wordBytes_ = 0;
  } else {
    makeRoom(adopted.descriptor);
  }
  watch();
}

void Stream::open(uint32_t place) {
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

std::string Stream::trouble() {
  std::string text;
  for (const Socket& socket : sockets_) {
    text = text.empty() && socket.link ? socket.link->trouble() : text;
  }
  return text;
}

bool Stream::readWord() {
  while (wordBytes_ < sizeof word_) {
    const size_t got = sockets_[kControl].link->receive(
        reinterpret_cast<char*>(&word_) + wordBytes_, sizeof word_ - wordBytes_);
    if (got == 0) {
      return false;
    }
    wordBytes_ += got;
  }
  wordBytes_ = 0;
  return true;
}

// A control socket that ends before its first word was given up, or its owner has closed without
// using it.
void Stream::hearStart() {
  try {
    if (sockets_[kControl].ended || !readWord()) {
      return;
    }
  } catch (const gloo::IoException&) {
    sockets_[kControl].ended = true;
    return;
  }
  const uint64_t received = UINT64_MAX - left_;
  if (word_ < received) {
    throwMalformed();
  }
  left_ = word_ - received;
  following_ = true;
  if (!hasOpenControl()) {
    open(kControl);
  }
}

bool Stream::hearDirection() {
  if (pendingError_) {
    std::rethrow_exception(pendingError_);
  }
  if (!readWord()) {
    return false;
  }
  const auto [place, length] = std::bit_cast<Direction>(word_);
  if (place < (length > 0 ? kControl : kFirstStripe) || place >= sockets_.size() ||
      !sockets_[place].link || (length > 0 && !sockets_[place].open)) {
    throwMalformed();
  }
  if (length > 0) {
    ahead_.push_back({place, length});
  } else if (std::exchange(sockets_[place].open, true)) {
    std::erase(stripes_, place);
  } else {
    stripes_.push_back(place);
  }
  return true;
}

bool Stream::takeDirection() {
  if (left_ > 0 || ahead_.empty()) {
    return false;
  }
  source_ = ahead_.front().place;
  left_ = ahead_.front().length;
  ahead_.pop_front();
  return true;
}

// Only what is known to be in the kernel will do, as a short read would leave a gap.
void Stream::findArrivedRuns(size_t most) {
  runs_.clear();
  if (most < 2 * Workers::kLeastPartBytes || !following_ || Workers::width() == 1) {
    return;
  }
  while (left_ == 0 && !takeDirection() && hearDirection()) {
  }
  Direction next{source_, static_cast<uint32_t>(left_)};
  while (next.place >= kFirstStripe && next.length > 0 && most > 0 &&
         std::ranges::count(runs_, next.place, &Direction::place) == 0) {
    next.length = std::min<size_t>(next.length, most);
    if (unreadBytes(sockets_[next.place].descriptor) < next.length) {
      break;
    }
    runs_.push_back(next);
    most -= next.length;
    try {
      while (ahead_.size() < runs_.size() && hearDirection()) {
      }
    } catch (const gloo::IoException&) {
      pendingError_ = std::current_exception();  // What came before it is still to be read.
    }
    next = ahead_.size() < runs_.size() ? Direction{} : ahead_[runs_.size() - 1];
  }
}

size_t Stream::receiveAtOnce(char* destination) {
  Workers::forEach(runs_.size(), [&](size_t index) {
    char* place = destination;
    for (size_t earlier = 0; earlier < index; earlier++) {
      place += runs_[earlier].length;
    }
    for (const char* const end = place + runs_[index].length; place < end;) {
      place += sockets_[runs_[index].place].link->receive(place, end - place);
    }
  });
  size_t size = 0;
  for (const Direction& run : runs_) {
    size += run.length;
    left_ -= run.length;
    takeDirection();
  }
  watch();
  return size;
}

template <typename Read>
auto Stream::read(size_t most, Read from) -> decltype(from(*first(), most)) {
  if (!hasControl()) {
    return from(*first(), most);
  }
  // A sleeper on the first socket would miss the stripes. The control socket's own call will wake
  // it.
  if (!following_ && armed_ != Armed::First) {
    hearStart();
  }
  while (left_ == 0 && !takeDirection() && hearDirection()) {
  }
  decltype(from(*first(), most)) result{};
  try {
    if (left_ > 0) {
      result = from(*sockets_[source_].link, std::min<uint64_t>(most, left_));
    }
  } catch (const gloo::IoException&) {
    if (following_ || sockets_[kControl].ended) {
      throw;
    }
    sockets_[kFirst].ended = true;  // The control socket may yet say that the stream goes on.
  }
  if (isEmpty(result)) {
    findResets();
  }
  watch();
  return result;
}

ByteSpan Stream::peek(size_t wanted) {
  if (unreleased_.size > 0) {
    return unreleased_;
  }
  if (findArrivedRuns(std::min(wanted, kMostGatheredBytes)); runs_.size() > 1) {
    char* const room = gathered_.reserve(kMostGatheredBytes);
    return unreleased_ = {room, receiveAtOnce(room)};
  }
  const ByteSpan arrived = read(wanted, [](Link& link, size_t most) { return link.peek(most); });
  return {arrived.data, std::min<uint64_t>(arrived.size, left_)};
}

void Stream::release(size_t size) {
  if (unreleased_.size > 0) {
    unreleased_ = {unreleased_.data + size, unreleased_.size - size};
    return;
  }
  sockets_[source_].link->release(size);
  left_ -= size;
  takeDirection();
  watch();
}

size_t Stream::receive(char* destination, size_t size) {
  if (unreleased_.size > 0) {
    size = std::min(size, unreleased_.size);
    std::memcpy(destination, unreleased_.data, size);
    Stream::release(size);
    return size;
  }
  if (findArrivedRuns(size); runs_.size() > 1) {
    return receiveAtOnce(destination);
  }
  const size_t got =
      read(size, [&](Link& link, size_t most) { return link.receive(destination, most); });
  left_ -= got;
  takeDirection();
  watch();
  return got;
}

// What is to be read next can change between `arm` and the sleep, so every read comes here.
bool Stream::watch() {
  if (armed_ != Armed::All) {
    return true;
  }
  bool watching = true;
  for (uint32_t place = 0; place < sockets_.size(); place++) {
    Socket& socket = sockets_[place];
    const bool isNext =
        following_ ? place == (left_ > 0 ? source_ : kControl) : place <= kControl && !socket.ended;
    const auto wanted = static_cast<short>((isNext ? POLLIN : 0) | (socket.awaited ? POLLOUT : 0));
    watching &= pollSet_->change(socket.descriptor, socket.watched, wanted);
  }
  return watching;
}

pollfd Stream::arm(bool sending) {
  if (!hasControl()) {
    armed_ = Armed::First;
    return first()->arm(sending);
  }
  armed_ = Armed::All;
  if (sending || !backlog_.empty()) {
    for (Socket& socket : sockets_) {
      socket.awaited = awaitDeparture(socket);
    }
  }
  const bool canSleep = watch() && !(sending && awaitsNic_);
  return {canSleep ? pollSet_->descriptor() : -1, POLLIN, 0};
}

void Stream::disarm(bool signalled) {
  if (std::exchange(armed_, Armed::No) == Armed::First) {
    return first()->disarm(signalled);
  }
  for (Socket& socket : sockets_) {
    if (std::exchange(socket.awaited, false)) {
      socket.link->disarm(signalled);
    }
  }
}

}  // namespace regloo::striped
