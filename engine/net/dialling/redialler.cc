#include "engine/net/dialling/redialler.h"

#include <algorithm>

#include "gloo/common/logging.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

// How long a call may wait for the new link, since a failure is to be known within a second.
constexpr auto kPatience = 700ms;
constexpr auto kPause = 1s;

}  // namespace

bool Redialler::urgent() const {
  return !origin_.net.suspended.empty() ||
         std::ranges::any_of(redials_, [](const Redial& redial) { return redial.peer.wanted(); });
}

void Redialler::forget(const Peer& peer) {
  redials_.remove_if([&](const Redial& redial) { return &redial.peer == &peer; });
}

Deadline Redialler::progress(Clock::time_point now) {
  Deadline next = kNever;
  origin_.net.keeping.forEach([&](Peer& peer) { next = std::min(next, peer.review(now)); });
  while (!origin_.net.suspended.empty()) {
    redials_.emplace_back(origin_.net.suspended.popFront());
  }
  redials_.remove_if([&](Redial& redial) { return advance(redial, now); });
  for (const Redial& redial : redials_) {
    next = std::min({next, redial.giveUpAt, redial.dial ? redial.dial->nextStep() : redial.dialAt});
  }
  return next;
}

// Resumes the link if the answer allows.
Dial::State Redialler::ring(Redial& redial, Clock::time_point now) {
  Peer& peer = redial.peer;
  if (!redial.dial) {
    redial.dial.emplace(origin_, *peer.endpoint, LinkUse::Resume, 0, peer.resumable()->tally());
  }
  const Dial::State state = redial.dial->advance(now);
  if (state == Dial::State::Answered) {
    Handshake& answer = redial.dial->answer();
    const Handshake::Terms& terms = answer.remoteTerms();
    if (terms.credit != 0 && peer.resumable()->canResume(terms.tally)) {
      peer.resume(std::move(answer.link), {}, terms.tally);
      GLOO_INFO("The connection to ", peer.endpoint->hostName,
                " broke, and has been opened again.");
    }
  }
  return state;
}

// These return whether it is over, one way or the other.

bool Redialler::settleDoubt(Redial& redial, Clock::time_point now) {
  Peer& peer = redial.peer;
  if (!redial.dial) {
    redial.giveUpAt = now + kPatience;
  }
  if (peer.endpoint && ring(redial, now) == Dial::State::Ringing) {
    if (redial.dial->committed()) {
      redial.giveUpAt = kNever;  // The other end may have left the old connection.
    } else if (redial.giveUpAt == kNever) {
      redial.giveUpAt = now;
    }
    if (now < redial.giveUpAt) {
      return false;
    }
  }
  if (peer.endpoint && liveness_.stateOf(*peer.endpoint) == Liveness::State::Ended) {
    peer.writer().presumeDown();
  }
  peer.resumable()->endDoubt();
  origin_.net.moved = true;
  return true;
}

bool Redialler::advance(Redial& redial, Clock::time_point now) {
  Peer& peer = redial.peer;
  if (!peer.suspended()) {
    return true;
  }
  if (!peer.broken()) {
    return settleDoubt(redial, now);
  }
  if (peer.wanted() && redial.giveUpAt == kNever) {
    redial.giveUpAt = now + kPatience;
    redial.dialAt = now;
  }
  if (!redial.dial && now < redial.dialAt) {
    return false;
  }
  const Liveness::State life = liveness_.stateOf(*peer.endpoint);
  if (life == Liveness::State::Ended) {
    peer.giveUp(/*answered=*/false);
    return true;
  }
  const Dial::State state = ring(redial, now);
  if (!peer.suspended()) {
    return true;
  }
  if (state == Dial::State::Ringing) {
    if (now >= redial.giveUpAt) {
      peer.giveUp(/*answered=*/false);
    }
    return peer.lost();
  }
  const Loss loss = redial.dial->loss();
  const bool mayHeal =
      loss == Loss::Unreachable || (loss == Loss::Closed && life == Liveness::State::Alive);
  if (state == Dial::State::Answered || peer.wanted() || peer.users == 1 || !mayHeal) {
    peer.giveUp(state == Dial::State::Answered);
    return true;
  }
  redial.dial.reset();
  redial.dialAt = now + kPause;
  return false;
}

bool Redialler::admit(Handshake& call, Peer* peer) {
  if (peer != nullptr && call.key() != origin_.endpoint.key && call.key() != peer->admittedBy) {
    peer = nullptr;  // A key from a store says nothing about who calls.
  }
  const Tally& theirs = call.remoteTerms().tally;
  ResumableLink* const link = peer != nullptr ? peer->resumable() : nullptr;
  if (link == nullptr || !link->canResume(theirs) || call.welcomed()) {
    if (peer != nullptr && peer->connected() && !call.welcomed()) {
      peer->probe();  // If this end has yet to find the break, that will.
    }
    return call.sayWelcome();
  }
  // Of two calls that cross, that of the lower id wins.
  const auto isOurs = [&](const Redial& redial) { return &redial.peer == peer && redial.dial; };
  if (origin_.endpoint.id < peer->id() && std::ranges::any_of(redials_, isOurs)) {
    call.link->peek(1);  // Throws once the caller has given up.
    return false;
  }
  forget(*peer);
  const Handshake::Answer answer = call.welcome(1, link->tally());
  peer->resume(std::move(call.link), {reinterpret_cast<const char*>(&answer), sizeof answer},
               theirs);
  return true;
}

void Redialler::arm(WaitSet& waitSet) const {
  for (const Redial& redial : redials_) {
    if (redial.dial) {
      redial.dial->arm(waitSet);
    }
  }
}

}  // namespace regloo
