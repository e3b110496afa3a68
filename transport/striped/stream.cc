#include "transport/striped/stream.h"

#include <sys/socket.h>

#include <utility>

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

}  // namespace

Stream::Stream(std::unique_ptr<Link> first, bool local)
    : sockets_(1), spreader_(sockets_, first->pieceBytes(), local) {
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
    gatherer_.noteNewControl();
  } else {
    makeRoom(adopted.descriptor);
  }
  watch();
}

std::string Stream::trouble() {
  std::string text;
  for (const Socket& socket : sockets_) {
    text = text.empty() && socket.link ? socket.link->trouble() : text;
  }
  return text;
}

// A sleeper on the first socket would miss the stripes. The control socket's own call will wake it.
void Stream::beforeRead() {
  if (!gatherer_.following() && hasControl(sockets_) && armed_ != Armed::First) {
    gatherer_.hearStart();
  }
}

void Stream::afterRead(size_t size) {
  if (size == 0) {
    spreader_.findResets(gatherer_.following());
  }
  watch();
}

ByteSpan Stream::peek(size_t wanted) {
  beforeRead();
  const ByteSpan arrived = gatherer_.peek(wanted);
  afterRead(arrived.size);
  return arrived;
}

void Stream::release(size_t size) {
  gatherer_.release(size);
  watch();
}

size_t Stream::receive(char* destination, size_t size) {
  beforeRead();
  const size_t got = gatherer_.receive(destination, size);
  afterRead(got);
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
    const auto wanted =
        static_cast<short>((gatherer_.awaits(place) ? POLLIN : 0) | (socket.awaited ? POLLOUT : 0) |
                           (spreader_.checks(place, gatherer_.following()) ? POLLERR : 0));
    watching &= pollSet_->change(socket.descriptor, socket.watched, wanted);
  }
  return watching;
}

pollfd Stream::arm(bool sending) {
  if (!hasControl(sockets_)) {
    armed_ = Armed::First;
    return first()->arm(sending);
  }
  armed_ = Armed::All;
  const bool willBeTold = spreader_.arm(sending);
  const bool canSleep = watch() && willBeTold;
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
