#include "transport/striped/gatherer.h"

#include <bit>
#include <cstring>

#include "kernels/workers.h"
#include "os/net/socket.h"

namespace regloo::striped {
namespace {

constexpr size_t kMostGatheredBytes = size_t{2} << 20;

[[noreturn]] void throwMalformed() {
  throw gloo::IoException("it sent malformed directions for its striped sockets");
}

}  // namespace

bool Gatherer::readWord() {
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
void Gatherer::hearStart() {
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
  if (!hasOpenControl(sockets_)) {
    spreader_.open(kControl);
  }
}

bool Gatherer::hearDirection() {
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
  } else {
    spreader_.hearOfStripe(place);
  }
  return true;
}

bool Gatherer::takeDirection() {
  if (left_ > 0 || ahead_.empty()) {
    return false;
  }
  source_ = ahead_.front().place;
  left_ = ahead_.front().length;
  ahead_.pop_front();
  return true;
}

// Only what is known to be in the kernel will do, as a short read would leave a gap.
void Gatherer::findArrivedRuns(size_t most) {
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

size_t Gatherer::receiveAtOnce(char* destination) {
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
  return size;
}

template <typename Read>
auto Gatherer::read(size_t most, Read from) {
  if (!hasControl(sockets_)) {
    return from(*sockets_[kFirst].link, most);
  }
  while (left_ == 0 && !takeDirection() && hearDirection()) {
  }
  std::invoke_result_t<Read, Link&, size_t> result{};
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
  return result;
}

ByteSpan Gatherer::peek(size_t wanted) {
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

void Gatherer::release(size_t size) {
  if (unreleased_.size > 0) {
    unreleased_ = {unreleased_.data + size, unreleased_.size - size};
    return;
  }
  sockets_[source_].link->release(size);
  left_ -= size;
  takeDirection();
}

size_t Gatherer::receive(char* destination, size_t size) {
  if (unreleased_.size > 0) {
    size = std::min(size, unreleased_.size);
    std::memcpy(destination, unreleased_.data, size);
    release(size);
    return size;
  }
  if (findArrivedRuns(size); runs_.size() > 1) {
    return receiveAtOnce(destination);
  }
  const size_t got =
      read(size, [&](Link& link, size_t most) { return link.receive(destination, most); });
  left_ -= got;
  takeDirection();
  return got;
}

bool Gatherer::awaits(uint32_t place) const {
  return following_ ? place == (left_ > 0 ? source_ : kControl)
                    : place <= kControl && !sockets_[place].ended;
}

}  // namespace regloo::striped
