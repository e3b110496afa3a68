#include "engine/connector.h"

#include <algorithm>

#include "engine/loopback.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"

namespace regloo {
namespace {

// Generous, since a real caller may be starved of processor time; a silent one costs little.
constexpr std::chrono::minutes kHelloTimeout{2};

}  // namespace

Connector::Connector(Transports transports, Agenda& agenda, Router& router)
    : transports_(std::move(transports)),
      agenda_(agenda),
      router_(router),
      endpoint_{randomId(), machineId(), hostId(), usableCores(), gloo::getHostname(), {}} {
  for (const auto& transport : transports_) {
    endpoint_.addresses.push_back({transport->name(), transport->address()});
  }
}

Connector::~Connector() {
  agenda_.retired.clear();  // Links go before their transports.
}

Peer& Connector::peerFor(uint64_t id) {
  return peers_.try_emplace(id, id, agenda_, router_).first->second;
}

Peer& Connector::reach(const Endpoint& remote) {
  Peer& peer = peerFor(remote.id);
  if (peer.connected() || peer.lost()) {
    return peer;
  }
  if (remote.id == endpoint_.id) {
    peer.connect(std::make_unique<Loopback>(), "self", peer.offeredCredit(), {});
  } else {
    outgoing_[remote.id].remote = remote;
    agenda_.moved = true;
  }
  return peer;
}

Connector::Hello Connector::helloTo(const Peer& peer) const {
  return {kMagic, kProtocolVersion, endpoint_.id, peer.id(), peer.offeredCredit()};
}

bool Connector::hear(Handshake& handshake) {
  Hello& hello = handshake.heard;
  while (handshake.heardBytes < sizeof hello) {
    const size_t got =
        handshake.link->receive(reinterpret_cast<char*>(&hello) + handshake.heardBytes,
                                sizeof hello - handshake.heardBytes);
    handshake.link->flush();
    if (got == 0) {
      return false;
    }
    handshake.heardBytes += got;
    agenda_.moved = true;
  }
  if (hello.magic != kMagic || hello.version != kProtocolVersion || hello.to != endpoint_.id) {
    throw gloo::IoException("another program answers at its address");
  }
  return true;
}

void Connector::retire(Handshake& handshake) {
  if (handshake.link) {
    agenda_.retired.push_back(std::move(handshake.link));
  }
  handshake.heardBytes = 0;
  agenda_.moved = true;
}

// Returns whether the call is over, one way or the other.
bool Connector::advance(Outgoing& call) {
  Peer& peer = peerFor(call.remote.id);
  for (; call.transport < transports_.size(); call.transport++, call.saidBytes = 0) {
    const std::string& name = endpoint_.addresses[call.transport].transport;
    try {
      if (const TransportAddress* const address = call.remote.find(name); address && !call.link) {
        call.link = transports_[call.transport]->dial(address->bytes);
        agenda_.moved = true;
      }
      if (!call.link) {
        continue;
      }
      if (const Hello hello = helloTo(peer); call.saidBytes < sizeof hello) {
        const ByteSpan rest{reinterpret_cast<const char*>(&hello) + call.saidBytes,
                            sizeof hello - call.saidBytes};
        const size_t said = call.link->send(rest, {}, 0);
        call.link->flush();
        call.saidBytes += said;
        agenda_.moved |= said > 0;
      }
      if (!hear(call)) {
        return false;
      }
      if (!call.failures.empty() && !std::exchange(warnedOfFallback_, true)) {
        GLOO_WARN("Using ", name, " to reach ", call.remote.hostName, ", after ", call.failures);
      }
      peer.connect(std::move(call.link), name, call.heard.credit, {});
      return true;
    } catch (const std::exception& error) {
      call.failures += (call.failures.empty() ? "" : "; ") + name + ": " + error.what();
      retire(call);
    }
  }
  giveUp(call);
  return true;
}

void Connector::giveUp(const Outgoing& call) {
  const bool itCalledUs = std::any_of(incoming_.begin(), incoming_.end(), [&](const Incoming& in) {
    return in.heardBytes == sizeof(Hello) && in.heard.from == call.remote.id;
  });
  agenda_.moved = true;
  if (!itCalledUs) {
    peerFor(call.remote.id)
        .lose(call.failures.empty() ? "no transport joins the two ranks; check REGLOO_TRANSPORT"
                                    : call.failures);
  }
}

bool Connector::advance(Incoming& call, Clock::time_point now) {
  try {
    if (!hear(call)) {
      if (now < call.deadline) {
        return false;
      }
    } else if (Peer& peer = peerFor(call.heard.from); !peer.connected() && !peer.lost()) {
      if (const auto ours = outgoing_.find(peer.id()); ours != outgoing_.end()) {
        if (endpoint_.id < peer.id()) {
          call.link->peek(1);  // Throws once the caller has given up.
          return false;
        }
        retire(ours->second);
        outgoing_.erase(ours);
      }
      const Hello hello = helloTo(peer);
      peer.connect(std::move(call.link), endpoint_.addresses[call.transport].transport,
                   call.heard.credit, {reinterpret_cast<const char*>(&hello), sizeof hello});
    }
  } catch (const std::exception& error) {
    GLOO_DEBUG("Dropped a connection before its handshake: ", error.what());
  }
  retire(call);
  return true;
}

void Connector::acceptCalls(Clock::time_point now) {
  bool failing = false;
  for (size_t index = 0; index < transports_.size(); index++) {
    try {
      while (auto link = transports_[index]->accept()) {
        incoming_.push_back({{std::move(link), index}, now + kHelloTimeout});
        agenda_.moved = true;
      }
    } catch (const std::exception& error) {
      failing = true;
      if (!acceptFailing_) {
        GLOO_WARN("Cannot accept a connection on ", endpoint_.hostName, ": ", error.what());
      }
    }
  }
  acceptFailing_ = failing;
}

void Connector::progress() {
  const auto now = Clock::now();
  acceptCalls(now);
  // Calls to us come first: a peer that has answered ours by its own may since have exited.
  incoming_.remove_if([&](Incoming& call) { return advance(call, now); });
  for (auto call = outgoing_.begin(); call != outgoing_.end();) {
    call = advance(call->second) ? outgoing_.erase(call) : std::next(call);
  }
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
    watchlist.addListener(acceptFailing_ ? -1 : transport->descriptor());
  }
  for (auto& [id, peer] : peers_) {
    if (peer.connected() && id != endpoint_.id) {
      watchlist.add(peer.link(), peer.sending());
    }
  }
  for (auto& [id, call] : outgoing_) {
    if (call.link) {
      watchlist.add(*call.link, call.saidBytes < sizeof(Hello));
    }
  }
  for (const Incoming& call : incoming_) {
    watchlist.add(*call.link, false);
  }
}

}  // namespace regloo
