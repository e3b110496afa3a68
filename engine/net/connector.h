#pragma once

#include <list>
#include <map>
#include <set>
#include <string>

#include "engine/net/dialling/dial.h"
#include "engine/net/dialling/liveness.h"
#include "engine/net/dialling/redialler.h"

namespace regloo {

/// Owns an engine's peers, and gives each one link over the best transport that works.
///
/// When two endpoints dial each other at once, the call of the lower id wins: it leaves the
/// other's unanswered.
class Connector {
 public:
  Connector(Transports transports, NetState& net, Router& router);
  ~Connector();

  const Endpoint& endpoint() const { return endpoint_; }
  NetState& net() const { return net_; }

  /// The peer for an endpoint. If there is none, or only one that is lost, it is dialled.
  Peer& reach(const Endpoint& remote);
  /// The same, without dialling.
  Peer& peerFor(uint64_t id);
  /// Stops dialling a peer that nobody uses.
  void release(Peer& peer) noexcept;
  /// Why there is no link to a peer, or none yet.
  std::string obstacle(const Peer& peer) const;
  /// What was wrong with the latest caller that seemed to be a rank but was not let in.
  const std::string& latestRefusal() const { return latestRefusal_; }

  // Who is let in.

  /// Other hosts can call while there is one. Opening can change the endpoint's addresses.
  class Opening {
   public:
    explicit Opening(Connector& connector);
    Opening(const Opening&) = delete;
    Opening& operator=(const Opening&) = delete;
    ~Opening();
    /// Leaves the endpoint open for good.
    void keep() { connector_ = nullptr; }

   private:
    Connector* connector_;
  };
  const std::string& secret() const { return secret_.text; }
  /// For an engine that is in no group, and calls the ranks of a job that has this secret.
  void observeJob(std::string secret);
  /// Makes room for so many ranks to call at once.
  void expectCallers(int ranks) {
    expectedCallers_ = std::max(expectedCallers_, std::min<size_t>(ranks, endpoint_.linkBudget));
  }
  /// A key to post in a store. It lets callers in until it is withdrawn.
  Nonce issueStartUpKey();
  void withdrawStartUpKey(const Nonce& key) noexcept;
  /// Hangs up on those whom a start-up key has let in, except these endpoints.
  void dropAdmittedBy(const Nonce& key, const std::set<uint64_t>& except);

  // Who has ended.

  Liveness& liveness() { return liveness_; }
  /// Sees to a lifeline, if the other endpoint is on another host and does the same.
  void watch(const Endpoint& remote);
  bool openingLifelines() const { return !lifelineDials_.empty(); }

  // Null unless one of the transports has one-sided moves.
  std::unique_ptr<gloo::transport::Region> expose(char* data, size_t size) const;
  std::unique_ptr<gloo::transport::Move> moveWithin(
      const gloo::transport::Move::Order& order) const;
  bool probe(gloo::transport::GpuMemory& memory,
             const gloo::transport::Transport::Unlocked& unlocked) const {
    return std::ranges::any_of(transports_,
                               [&](auto& way) { return way->probe(memory, unlocked); });
  }

  bool dialling() const { return !outgoing_.empty() || redialler_.urgent(); }
  bool shakingHands() const {
    return dialling() || std::ranges::any_of(incoming_, [](const Incoming& call) {
             return call.handshake.greeted();
           });
  }
  /// Whether all frames have left this host, or never can.
  bool flushed();
  /// Whether any peer is.
  bool delivering();
  /// Closes every link, for good.
  void hangUp() noexcept;
  /// Accepts calls and advances handshakes. Returns when it must next be called.
  Deadline progress();
  /// Has the next pass visit every connected peer, and forgets those that are lost and unused.
  void watchAll();
  void arm(WaitSet& waitSet);

 private:
  struct Incoming {
    Handshake handshake;
    size_t transport;
    Deadline deadline;
    bool probed = false;
  };

  void setScope(gloo::transport::Transport::Scope scope);
  bool advance(Dial& dial, Clock::time_point now);
  bool advanceLifeline(Dial& dial, Clock::time_point now);
  bool advance(Incoming& call, Clock::time_point now);
  bool admit(Incoming& call);
  bool admitLifeline(Handshake& handshake);
  void keepLifeline(Handshake& handshake);
  void acceptCalls(Clock::time_point now);
  void dropLeastPromisingCall();

  Transports transports_;
  NetState& net_;
  Router& router_;
  Endpoint endpoint_;
  Secret secret_ = findSecret();
  std::vector<Nonce> keys_{endpoint_.key};  // And then the start-up keys.
  int openings_ = 0;
  size_t expectedCallers_ = 0;
  Liveness liveness_{endpoint_, net_};
  std::map<uint64_t, Peer> peers_;
  std::multimap<uint64_t, Peer> replacedPeers_;  // Lost, and still in use.
  std::map<uint64_t, Dial> outgoing_;
  std::map<uint64_t, Dial> lifelineDials_;
  Redialler redialler_{{transports_, endpoint_, secret_, net_}, liveness_};
  std::list<Incoming> incoming_;
  std::string latestRefusal_;
  std::optional<Clock::time_point> acceptFailingSince_;
  bool warnedOfFallback_ = false;
};

}  // namespace regloo
