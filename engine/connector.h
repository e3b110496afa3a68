#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/deadline.h"
#include "engine/peer.h"
#include "engine/record.h"
#include "engine/watchlist.h"

namespace regloo {

/// In order of preference.
using Transports = std::vector<std::unique_ptr<gloo::transport::Transport>>;

/// Owns an engine's peers, and gives each one link over the best transport that works.
///
/// The dialler says hello and waits for the same in return. When two endpoints dial each other at
/// once, the call of the lower id wins: it leaves the other's unanswered.
class Connector {
 public:
  Connector(Transports transports, Agenda& agenda, Router& router);
  ~Connector();

  const Endpoint& endpoint() const { return endpoint_; }

  /// The peer for an endpoint. If it is new, it is dialled.
  Peer& reach(const Endpoint& remote);

  bool dialling() const { return !outgoing_.empty(); }
  /// Whether all frames have left this host, or never can.
  bool flushed();
  void hangUp() {
    std::ranges::for_each(peers_, [](auto& entry) { entry.second.lose({}); });
  }
  /// Accepts calls and advances handshakes.
  void progress();
  /// Has the next pass visit every connected peer, and forgets those that are lost and unused.
  void watchAll();
  void arm(Watchlist& watchlist);

 private:
  struct Hello {
    uint32_t magic;
    uint32_t version;
    uint64_t from;
    uint64_t to;
    uint64_t credit;
  };
  struct Handshake {
    std::unique_ptr<gloo::transport::Link> link;
    size_t transport = 0;
    Hello heard{};
    size_t heardBytes = 0;
  };
  struct Outgoing : Handshake {
    Endpoint remote;
    size_t saidBytes = 0;
    std::string failures;
  };
  struct Incoming : Handshake {
    Deadline deadline;
  };

  Peer& peerFor(uint64_t id);
  Hello helloTo(const Peer& peer) const;
  bool hear(Handshake& handshake);
  void retire(Handshake& handshake);
  bool advance(Outgoing& call);
  void giveUp(const Outgoing& call);
  bool advance(Incoming& call, Clock::time_point now);
  void acceptCalls(Clock::time_point now);

  Transports transports_;
  Agenda& agenda_;
  Router& router_;
  Endpoint endpoint_;
  std::map<uint64_t, Peer> peers_;
  std::map<uint64_t, Outgoing> outgoing_;
  std::list<Incoming> incoming_;
  bool acceptFailing_ = false;
  bool warnedOfFallback_ = false;
};

}  // namespace regloo
