#include "engine/net/dialling/resumable_link.h"

#include <functional>
#include <utility>

namespace regloo {
namespace {

using namespace std::chrono_literals;

// Long enough for the copy that follows it to cost next to nothing.
constexpr auto kLeastPause = 5ms;
// Twice what Linux lets a socket hold by default.
constexpr size_t kMostKept = size_t{8} << 20;
// By then the kernel has sent it three times. This doubles with every doubt.
constexpr auto kFirstPatience = 1s;

}  // namespace

ResumableLink::ResumableLink(std::unique_ptr<Link> connection, size_t greetingBytes)
    : connection_(std::move(connection)), sent_(-static_cast<int64_t>(greetingBytes)) {}

void ResumableLink::dropUpTo(int64_t position) {
  kept_.drop(position - keptFrom());
}

void ResumableLink::dropAll() {
  kept_ = {};
  formerTrouble_.clear();
}

void ResumableLink::dropIfAcknowledged() {
  if (keepsBytes() && acknowledged() > pausedAt_) {
    dropAll();
  }
}

Deadline ResumableLink::review(Clock::time_point now) {
  dropIfAcknowledged();
  if (!keepsBytes() || !open() || doubtAt_ == kNever) {
    return kNever;
  }
  // On a slow link, older bytes may still be ahead of those kept.
  if (const int64_t latest = acknowledged(); latest > lastAcknowledged_) {
    lastAcknowledged_ = latest;
    doubtAt_ = now + patience_;
  } else if (now >= doubtAt_) {
    state_ = State::Doubted;
    patience_ *= 2;
    doubtAt_ = now + patience_;
  }
  return doubtAt_;
}

Tally ResumableLink::tally() const {
  return {resumptions_, received_, keptFrom()};
}

bool ResumableLink::canResume(const Tally& theirs) const {
  return theirs.resumptions == resumptions_ && theirs.received >= keptFrom() &&
         theirs.received <= sent_ && theirs.keptFrom <= received_;
}

std::unique_ptr<gloo::transport::Link> ResumableLink::resume(std::unique_ptr<Link>&& connection,
                                                             ByteSpan greeting,
                                                             const Tally& theirs) {
  // A path that drops large packets will do so on the new connection too.
  formerTrouble_ = connection_->trouble();
  doubtAt_ = kNever;
  dropUpTo(theirs.received);
  toResend_ = {};
  toResend_.append(greeting, kept_.bytes());
  resumptions_++;
  state_ = State::Open;
  connection->trust();
  return std::exchange(connection_, std::move(connection));
}

// Returns whether the connection has taken it all.
bool ResumableLink::resend() {
  if (toResend_.empty()) {
    return true;
  }
  if (!toResend_.writeTo([&](ByteSpan bytes) { return connection_->send({}, bytes, 0); })) {
    return false;
  }
  toResend_ = {};  // It may have been large.
  return true;
}

void ResumableLink::notePause(Clock::time_point now) {
  pausedAt_ = sent_;
  if (keepsBytes()) {
    dropUpTo(std::max(acknowledged(), keptFrom()));
  } else {
    lastAcknowledged_ = INT64_MIN;
    patience_ = kFirstPatience;
    doubtAt_ = now + patience_;
  }
}

size_t ResumableLink::send(ByteSpan head, ByteSpan body, uint64_t bodyId) {
  if (!open() || !resend()) {
    return 0;
  }
  dropIfAcknowledged();
  const auto now = Clock::now();
  const bool paused = now - lastSend_ >= kLeastPause && connection_->unsent() == 0;
  if (paused) {
    notePause(now);
  }
  const size_t taken = connection_->send(head, body, bodyId);
  lastSend_ = taken > 0 ? now : lastSend_;
  sent_ += static_cast<int64_t>(taken);
  if (paused || keepsBytes()) {
    keep(head, body, taken);
  }
  return taken;
}

// The bytes have been sent, so a lack of memory costs only the chance to resume.
void ResumableLink::keep(ByteSpan head, ByteSpan body, size_t taken) try {
  if (kept_.size() + taken > kMostKept) {
    return dropAll();
  }
  keepFirst(head, body, taken);
  kept_.append(head, body);
} catch (const std::bad_alloc&) {
  dropAll();
}

ByteSpan ResumableLink::peek(size_t wanted) {
  return open() ? connection_->peek(wanted) : ByteSpan{};
}

void ResumableLink::release(size_t size) {
  received_ += static_cast<int64_t>(size);
  connection_->release(size);
}

size_t ResumableLink::receive(char* destination, size_t size) {
  const size_t got = open() ? connection_->receive(destination, size) : 0;
  received_ += static_cast<int64_t>(got);
  return got;
}

void ResumableLink::flush() {
  if (open()) {
    resend();
    connection_->flush();
  }
}

// Unless it is open, nothing counts as having left. A connection may overestimate by any amount.
size_t ResumableLink::withResends(size_t (Link::*inConnection)()) {
  const size_t all = std::max<int64_t>(sent_, 0);
  return open() ? toResend_.size() + std::min(std::invoke(inConnection, connection_), all) : all;
}

std::string ResumableLink::trouble() {
  const std::string present = connection_->trouble();
  return present.empty() && keepsBytes() ? formerTrouble_ : present;
}

pollfd ResumableLink::arm(bool sending) {
  armed_ = connection_.get();
  return armed_->arm(sending || !toResend_.empty());
}

void ResumableLink::disarm(bool signalled) {
  armed_->disarm(signalled);
}

}  // namespace regloo
