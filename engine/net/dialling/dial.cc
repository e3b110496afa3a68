#include "engine/net/dialling/dial.h"

#include <algorithm>

namespace regloo {
namespace {

using namespace std::chrono_literals;

constexpr auto kHeadStart = 100ms;  // That each route has over the next.
constexpr auto kLongestCongestion = 2min;
// A listener that has too many callers drops some. One that has died refuses the first retry.
constexpr int kMostCutOffs = 8;

void append(std::string& list, const std::string& item) {
  list += (list.empty() || item.empty() ? "" : "; ") + item;
}

}  // namespace

Dial::Dial(const Origin& origin, Endpoint remote, LinkUse use, size_t credit, const Tally& tally)
    : origin_(origin),
      remote_(std::move(remote)),
      use_(use),
      credit_(credit),
      tally_(tally),
      transport_(use != LinkUse::Frames ? origin.transports.size() - 1 : 0) {
  findRoutes();
}

void Dial::fallBackOn(const Endpoint& remote) {
  if (remote.key != remote_.key &&
      std::ranges::count(fallbacks_, remote.key, &Endpoint::key) == 0) {
    fallbacks_.push_back(remote);
  }
}

Dial::~Dial() {
  for (Attempt& attempt : attempts_) {
    origin_.net.retire(std::move(attempt.handshake.link));
  }
}

const std::string& Dial::transportName() const {
  return origin_.endpoint.addresses[transport_].transport;
}

void Dial::findRoutes() {
  routes_.clear();
  nextRoute_ = retries_ = 0;
  if (const TransportAddress* const address = remote_.find(transportName())) {
    try {
      routes_ = origin_.transports[transport_]->routes(address->bytes,
                                                       remote_.host == origin_.endpoint.host);
    } catch (const std::exception& error) {
      noteFailure({}, Refusal(error.what()), false);
    }
  }
}

void Dial::launchRoute(Clock::time_point now) {
  if (nextRoute_ == 0) {
    roundFailures_.clear();
  }
  const auto& [address, label] = routes_[nextRoute_++];
  nextLaunch_ = now;
  try {
    if (auto link = origin_.net.track(origin_.transports[transport_]->dial(address))) {
      attempts_.push_back({Handshake(std::move(link), origin_.secret), label});
      nextLaunch_ = now + kHeadStart;
    }
  } catch (const std::exception& error) {
    noteFailure(label, error, false);
  }
  origin_.net.moved = true;
}

void Dial::noteFailure(const std::string& label, const std::exception& error, bool cutOff) {
  const std::string what = error.what();
  const bool labelled = what.find(label) != std::string::npos;
  append(roundFailures_, transportName() + ": " + (labelled ? "" : label + ": ") + what);
  const Loss loss = lossOf(error);
  loss_ = std::max(loss_.value_or(loss), loss);
  congested_ |= dynamic_cast<const gloo::transport::Congested*>(&error) != nullptr;
  cutOff_ |= cutOff && loss == Loss::Closed;
}

// Returns whether the attempt has failed.
bool Dial::advance(Attempt& attempt) {
  Handshake& handshake = attempt.handshake;
  const size_t before = handshake.progress();
  try {
    // Several routes may lead there. Only one goes on, so that both ends keep the same.
    if (handshake.greet(origin_.endpoint.id, remote_.id) && chosen_ == nullptr) {
      chosen_ = &attempt;
    }
    if (chosen_ == &attempt) {
      handshake.convince(remote_.key, use_, credit_, tally_);
    }
    origin_.net.moved |= handshake.progress() != before;
    return false;
  } catch (const std::exception& error) {
    const bool stranger = handshake.greeted() && chosen_ != &attempt;
    noteFailure(attempt.label, error, handshake.established() && !stranger);
    origin_.net.retire(std::move(handshake.link));
    nextLaunch_ = {};
  }
  if (chosen_ == &attempt) {
    chosen_ = nullptr;
  }
  return true;
}

bool Dial::scheduleRetry(Clock::time_point now) {
  const bool congested = std::exchange(congested_, false) && now - began_ < kLongestCongestion;
  const bool cutOff = std::exchange(cutOff_, false) && retries_ < kMostCutOffs;
  if (!congested && !cutOff) {
    return false;
  }
  // The jitter keeps callers who were turned away together from coming back together.
  const std::chrono::microseconds pause = 1000us * (1 << std::min(retries_++, kMostCutOffs));
  nextLaunch_ = now + pause + std::chrono::microseconds(randomId() % pause.count());
  nextRoute_ = 0;
  return true;
}

// Takes the next transport, or else the next record. Returns false if there is neither.
bool Dial::moveOn() {
  if (transport_ + 1 < origin_.transports.size()) {
    append(failures_, std::exchange(roundFailures_, {}));
    transport_++;
  } else if (!fallbacks_.empty()) {
    remote_ = std::move(fallbacks_.back());
    fallbacks_.pop_back();
    failures_.clear();
    loss_.reset();
    transport_ = 0;
  } else {
    return false;
  }
  findRoutes();
  return true;
}

Dial::State Dial::advance(Clock::time_point now) {
  for (;;) {
    if (now >= nextStep()) {
      launchRoute(now);
    }
    attempts_.remove_if([&](Attempt& next) { return !answered() && advance(next); });
    if (answered()) {
      return State::Answered;
    }
    if (now >= nextStep()) {
      continue;
    }
    if (!attempts_.empty() || nextRoute_ < routes_.size() || scheduleRetry(now)) {
      return State::Ringing;
    }
    if (!moveOn()) {
      return State::Failed;
    }
  }
}

Deadline Dial::nextStep() const {
  return nextRoute_ < routes_.size() && chosen_ == nullptr ? nextLaunch_ : kNever;
}

void Dial::arm(WaitSet& waitSet) const {
  for (const Attempt& attempt : attempts_) {
    waitSet.add(*attempt.handshake.link, attempt.handshake.sending());
  }
}

std::string Dial::report() const {
  std::string text = failures_;
  append(text, roundFailures_);
  for (const auto& [handshake, label] : attempts_) {
    if (handshake.link) {
      append(text, transportName() + (label.empty() ? "" : ": " + label) +
                       (handshake.established() ? ": connected, but the process does not answer"
                                                : ": no reply, as if a firewall dropped the call"));
    }
  }
  return text.empty() ? "no transport joins the two ranks; check REGLOO_TRANSPORT" : text;
}

}  // namespace regloo
