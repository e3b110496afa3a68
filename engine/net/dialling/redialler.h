#pragma once

#include <list>
#include <optional>

#include "engine/net/dialling/dial.h"
#include "engine/net/dialling/liveness.h"

namespace regloo {

/// Dials a suspended peer again. If the two ends can make up for all that was lost, the link
/// carries on over the new connection. If not, a doubted link goes back to its old one, and the
/// peer of a broken link is lost, though its answer shows that it is running.
///
/// While nobody waits for the peer, a network that is down is tried again and again.
class Redialler {
 public:
  Redialler(const Dial::Origin& origin, Liveness& liveness)
      : origin_(origin), liveness_(liveness) {}

  /// Whether it should not be left to the regular sweeps.
  bool urgent() const;
  /// Returns when it must next be called.
  Deadline progress(Clock::time_point now);
  /// For the other end's call. `peer` is null if there is none. Returns whether the call is over.
  bool admit(Handshake& call, Peer* peer);
  void arm(WaitSet& waitSet) const;
  void clear() { redials_.clear(); }

 private:
  struct Redial {
    explicit Redial(Peer& peer) : peer(peer) { peer.users++; }
    Redial(const Redial&) = delete;
    Redial& operator=(const Redial&) = delete;
    ~Redial() { peer.users--; }

    Peer& peer;
    std::optional<Dial> dial;
    Deadline dialAt{};
    Deadline giveUpAt = kNever;
  };

  bool advance(Redial& redial, Clock::time_point now);
  bool settleDoubt(Redial& redial, Clock::time_point now);
  Dial::State ring(Redial& redial, Clock::time_point now);
  void forget(const Peer& peer);

  Dial::Origin origin_;
  Liveness& liveness_;
  std::list<Redial> redials_;
};

}  // namespace regloo
