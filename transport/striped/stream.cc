// A stream's sockets, and reading from them.

#include "transport/striped/stream.h"

#include <sys/socket.h>

#include <bit>

#include "os/proof.h"

namespace regloo::striped {
namespace {

constexpr int kStripeRoomBytes = 1 << 20;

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

[[noreturn]] void throwMalformed() {
  throw gloo::IoException("it sent malformed directions for its striped sockets");
}

}  // namespace

Stream::Stream(std::unique_ptr<Link> first) : sockets_(1), pieceBytes_(first->pieceBytes()) {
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
  if (!readWord()) {
    return false;
  }
  const auto [place, length] = std::bit_cast<Direction>(word_);
  if (place < kControl || place >= sockets_.size() || !sockets_[place].link ||
      sockets_[place].open == (length == 0)) {
    throwMalformed();
  }
  if (length == 0) {
    sockets_[place].open = true;
    stripes_.push_back(place);
  }
  source_ = place;
  left_ = length;
  return true;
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
  while (left_ == 0 && hearDirection()) {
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
  watch();
  return result;
}

ByteSpan Stream::peek(size_t wanted) {
  const ByteSpan arrived = read(wanted, [](Link& link, size_t most) { return link.peek(most); });
  return {arrived.data, std::min<uint64_t>(arrived.size, left_)};
}

void Stream::release(size_t size) {
  sockets_[source_].link->release(size);
  left_ -= size;
  watch();
}

size_t Stream::receive(char* destination, size_t size) {
  const size_t got =
      read(size, [&](Link& link, size_t most) { return link.receive(destination, most); });
  left_ -= got;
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
