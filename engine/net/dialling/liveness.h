#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "common/deadline.h"
#include "engine/net/net_state.h"
#include "engine/wire/record.h"
#include "os/descriptor.h"

namespace regloo {

/// Proof that another endpoint has ended. A reset or refused connection is none, as a firewall can
/// give the same answer, and a process that dies with data unread resets its connections too.
///
/// Within a host, the proof is that a name which the kernel keeps for the endpoint has gone.
/// Between hosts it comes from a *lifeline*: a connection that carries nothing, so that no firewall
/// has a packet to answer, and that the kernel therefore closes in good order when the process
/// ends. An endpoint that is refused Unix sockets has no name, and is watched as if from afar.
class Liveness {
 public:
  enum class State : uint8_t { Unknown, Alive, Ended };

  /// If `own` can have no name, its id is changed to say so.
  Liveness(Endpoint& own, NetState& net);

  bool observes(const Endpoint& remote) const {
    return knowsByName(remote) || lifelines_.contains(remote.id) || hasEnded(remote.id);
  }
  State stateOf(const Endpoint& remote);

  /// Whether the budget of links allows one more lifeline besides those that are being opened.
  bool hasRoom(size_t opening);
  void keep(uint64_t id, std::unique_ptr<gloo::transport::Link> lifeline);
  /// For a lifeline that this end has dialled, and is to dial again if it is reset.
  void maintain(const Endpoint& remote) { maintained_[remote.id] = {remote}; }
  /// Those that are due to be dialled again.
  std::vector<Endpoint> takeBroken(Clock::time_point now);
  /// Whether it has been revoked, and no group has wanted it since.
  bool isRevoked(uint64_t id) const { return revoked_.contains(id); }
  void reinstate(uint64_t id) { revoked_.erase(id); }
  /// Keeps an endpoint that this one goes on without from ever taking our end for a death.
  void revoke(uint64_t id);
  /// Shows this endpoint as ended.
  void end() noexcept;

 private:
  using Lifelines = std::map<uint64_t, std::unique_ptr<gloo::transport::Link>>;

  struct Maintained {
    Endpoint remote;
    int attempts = 0;
    Deadline dialAt{};
  };

  void hangUpAlive(uint64_t id);
  bool knowsByName(const Endpoint& remote) const;
  bool hasEnded(uint64_t id) const { return std::ranges::count(ended_, id) > 0; }
  /// Drops the lifeline unless the result is `Alive`.
  State inspect(Lifelines::iterator lifeline);

  NetState& net_;
  uint64_t host_;
  size_t mostLifelines_;
  Descriptor name_;
  bool named_ = false;
  Lifelines lifelines_;
  std::deque<uint64_t> ended_;
  std::map<uint64_t, Maintained> maintained_;
  std::set<uint64_t> revoked_;
  Deadline nextLook_{};
};

}  // namespace regloo
