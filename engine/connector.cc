#include "engine/connector.h"

#include <algorithm>

#include "common/descriptor.h"
#include "common/settings.h"
#include "engine/loopback.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

// Generous, since a real caller may be starved of processor time; a silent one costs little.
constexpr auto kHelloTimeout = 2min;
// Strangers can hold no more descriptors than this. A rank that is dropped for one calls again.
constexpr size_t kMostIncoming = 32;
// How long the last words of a destroyed group wait for their connection.
constexpr auto kUnusedDialTimeout = 5s;
constexpr auto kLongestAcceptFailure = 1s;

template <typename Ask>
auto firstResult(const Transports& transports, Ask ask) {
  decltype(ask(*transports[0])) result;
  for (size_t index = 0; !result && index < transports.size(); index++) {
    result = ask(*transports[index]);
  }
  return result;
}

}  // namespace

Connector::Connector(Transports transports, Agenda& agenda, Router& router)
    : transports_(std::move(transports)),
      agenda_(agenda),
      router_(router),
      endpoint_{randomId(),   randomNonce(), machineId(),         hostId(), usableCores(),
                linkBudget(), hasOneGpu(),   gloo::getHostname(), {}},
      secret_(readText(kSecretSetting).value_or("")) {
  for (const auto& transport : transports_) {
    endpoint_.addresses.push_back({transport->name(), transport->address()});
  }
}

Connector::~Connector() {
  outgoing_.clear();
  agenda_.retired.clear();  // Links go before their transports.
}

Peer& Connector::peerFor(uint64_t id) {
  Peer& peer = peers_.try_emplace(id, id, agenda_, router_).first->second;
  if (peer.users == 0) {
    peer.forgetFailedDial();
  }
  return peer;
}

Peer& Connector::reach(const Endpoint& remote) {
  Peer& peer = peerFor(remote.id);
  if (peer.connected() || peer.lost()) {
    return peer;
  }
  if (remote.id == endpoint_.id) {
    peer.connect(std::make_unique<Loopback>(), "self", peer.offeredCredit(), {});
  } else {
    outgoing_.try_emplace(remote.id, Dial::Origin{transports_, endpoint_, secret_, agenda_},
                          remote);
    agenda_.moved = true;
  }
  return peer;
}

void Connector::release(Peer& peer) {
  if (peer.users == 0 && outgoing_.erase(peer.id()) > 0) {
    peer.lose("nobody needs it", Loss::Unreachable);
  }
}

std::string Connector::obstacle(const Peer& peer) const {
  const auto dial = outgoing_.find(peer.id());
  return dial != outgoing_.end() ? dial->second.report() : peer.lossCause();
}

std::unique_ptr<gloo::transport::Region> Connector::expose(char* data, size_t size) const {
  return firstResult(transports_, [&](auto& transport) { return transport.expose(data, size); });
}

std::unique_ptr<gloo::transport::Move> Connector::moveWithin(
    const gloo::transport::Move::Order& order) const {
  return firstResult(transports_, [&](auto& transport) { return transport.moveWithin(order); });
}

// These return whether the call is over, one way or the other.

bool Connector::advance(Dial& dial, Clock::time_point now) {
  Peer& peer = peerFor(dial.remote().id);
  const Dial::State state = dial.advance(peer, now);
  if (state == Dial::State::Answered) {
    if (!dial.failures().empty() && !std::exchange(warnedOfFallback_, true)) {
      GLOO_WARN("Using ", peer.transport(), " to reach ", dial.remote().hostName, ", after ",
                dial.failures());
    }
    return true;
  }
  if (state == Dial::State::Ringing &&
      (peer.users > 0 || now - dial.began() < kUnusedDialTimeout)) {
    return false;
  }
  agenda_.moved = true;
  const auto isItsCall = [&](const Incoming& call) {
    return call.handshake.proven() && call.handshake.remoteId() == peer.id();
  };
  if (std::ranges::none_of(incoming_, isItsCall)) {
    peer.lose(dial.report(), dial.loss());
  }
  return true;
}

bool Connector::advance(Incoming& call, Clock::time_point now) {
  Handshake& handshake = call.handshake;
  const size_t before = handshake.progress();
  try {
    if (handshake.examine({endpoint_.id, endpoint_.key, secret_}) ? !admit(call)
                                                                  : now < call.deadline) {
      agenda_.moved |= handshake.progress() != before;
      return false;
    }
  } catch (const Refusal& refusal) {
    latestRefusal_ = refusal.what();
  } catch (const std::exception& error) {
    GLOO_DEBUG("Dropped a connection before its handshake: ", error.what());
  }
  agenda_.retire(std::move(handshake.link));
  return true;
}

bool Connector::admit(Incoming& call) {
  Handshake& handshake = call.handshake;
  Peer& peer = peerFor(handshake.remoteId());
  if (peer.connected() || peer.lost()) {
    return true;
  }
  if (endpoint_.id < peer.id() && outgoing_.contains(peer.id())) {
    handshake.link->peek(1);  // Throws once the caller has given up.
    return false;
  }
  outgoing_.erase(peer.id());
  const auto answer =
      handshake.welcome({endpoint_.id, endpoint_.key, secret_}, peer.offeredCredit());
  const std::string own = handshake.link->transportName();
  peer.connect(std::move(handshake.link),
               own.empty() ? endpoint_.addresses[call.transport].transport : own,
               handshake.remoteCredit(), {viewOf(answer).data(), sizeof answer});
  return true;
}

void Connector::dropLeastPromisingCall() {
  const auto call = std::ranges::min_element(
      incoming_, {}, [](const Incoming& next) { return next.handshake.progress(); });
  agenda_.retire(std::move(call->handshake.link));
  incoming_.erase(call);
}

void Connector::acceptCalls(Clock::time_point now) {
  bool failing = false;
  for (size_t index = 0; index < transports_.size(); index++) {
    try {
      // Dropped links close only after the pass, so a flood is taken a few at a time.
      for (size_t count = 0; count < kMostIncoming / 4; count++) {
        auto link = transports_[index]->accept();
        if (!link) {
          break;
        }
        if (incoming_.size() == kMostIncoming) {
          dropLeastPromisingCall();
        }
        incoming_.push_back({Handshake(std::move(link)), index, now + kHelloTimeout});
        agenda_.moved = true;
      }
    } catch (const std::exception& error) {
      failing = true;
      if (!acceptFailingSince_) {
        acceptFailingSince_ = now;
        GLOO_WARN("Cannot accept a connection on ", endpoint_.hostName, ": ", error.what());
      }
      if (now - *acceptFailingSince_ > kLongestAcceptFailure && agenda_.acceptFailure.empty()) {
        agenda_.acceptFailure = error.what();
        agenda_.peerLost = agenda_.moved = true;
      }
    }
  }
  if (!failing) {
    acceptFailingSince_.reset();
    agenda_.acceptFailure.clear();
  }
}

Deadline Connector::progress() {
  const auto now = Clock::now();
  acceptCalls(now);
  // Calls to us come first: a peer that has answered ours by its own may since have exited.
  incoming_.remove_if([&](Incoming& call) { return advance(call, now); });
  Deadline next = kNever;
  for (auto dial = outgoing_.begin(); dial != outgoing_.end();) {
    if (advance(dial->second, now)) {
      dial = outgoing_.erase(dial);
    } else {
      next = std::min(next, dial++->second.nextStep());
    }
  }
  return next;
}

bool Connector::flushed() {
  return std::all_of(peers_.begin(), peers_.end(),
                     [](auto& entry) { return entry.second.departed(entry.second.position()); });
}

void Connector::watchAll() {
  std::erase_if(peers_,
                [](const auto& entry) { return entry.second.lost() && entry.second.users == 0; });
  for (auto& [id, peer] : peers_) {
    if (peer.connected()) {
      peer.watch();
    }
  }
}

void Connector::arm(Watchlist& watchlist) {
  for (const auto& transport : transports_) {
    // A listener that cannot accept stays readable, so it is retried by the clock instead.
    watchlist.addListener(acceptFailingSince_ ? -1 : transport->descriptor());
  }
  for (auto& [id, peer] : peers_) {
    if (peer.connected() && id != endpoint_.id) {
      watchlist.add(peer.link(), peer.sending());
    }
  }
  for (const auto& [id, dial] : outgoing_) {
    dial.arm(watchlist);
  }
  for (const Incoming& call : incoming_) {
    watchlist.add(*call.handshake.link, call.handshake.sending());
  }
}

}  // namespace regloo
