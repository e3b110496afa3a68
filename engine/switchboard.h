#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "engine/group.h"
#include "engine/parley.h"

namespace regloo {

/// An engine's groups and connections, and the passes that advance them. It never blocks and
/// knows nothing of threads: Engine lets one at a time in.
class Switchboard final : Router {
 public:
  explicit Switchboard(Transports transports);

  Group& createGroup(int rank, int size, gloo::AlgorithmKind forced);
  void destroyGroup(Group& group) noexcept;
  Connector& connector() { return connector_; }
  /// While it lives, a party hears the frames of one kind for one group number.
  class Subscription {
   public:
    Subscription(Switchboard& board, FrameKind kind, uint32_t group, Party& party)
        : board_(board), name_(kind, group) {
      board.parties_[name_] = &party;
    }
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription() { board_.parties_.erase(name_); }

   private:
    Switchboard& board_;
    std::pair<FrameKind, uint32_t> name_;
  };
  /// Of all groups that are open.
  void awaitDelivery();
  /// For ranks that ask how a group was shrunk after this one has gone on.
  void keepDecision(uint32_t group, const std::string& decision);
  const std::string* decisionOf(uint32_t group) const;
  Group* findGroup(uint32_t number);
  /// Whether a group is starting. Its ranks then wait for each other to be scheduled at all.
  bool meeting() const {
    return !parties_.empty() && parties_.begin()->first.first == FrameKind::Meet;
  }

  /// Advances the operations that can go on, reading only from the peers that they wait for.
  /// Returns whether anything moved.
  bool pass() { return pass(false); }
  /// A pass that also accepts connections and empties every link.
  bool drain();
  /// Accepts connections and looks into long waits. Returns when it must next be called.
  Deadline glance(Clock::time_point now);

  /// Prepares every link for sleep.
  const Watchlist& arm();
  /// `results` are the watchlist's descriptors after a poll, or null.
  void disarm(const pollfd* results);

  /// Whether anything has moved since the latest pass began.
  bool moved() const { return agenda_.moved; }
  bool crowded() const { return agenda_.crowded; }
  /// Whether an operation can go on without waiting for anything.
  bool runnable() const { return !agenda_.runnable.empty() || agenda_.peerLost; }
  /// Whether anything is in flight. A caller that has yet to say hello may be a stranger, and is
  /// left to the regular sweeps like one that has yet to be accepted.
  bool pending() const {
    return runnable() || agenda_.outOfMemory || !agenda_.watched.empty() || agenda_.alertedAnew ||
           connector_.shakingHands() || meeting();
  }
  bool flushed() { return connector_.flushed(); }
  Agenda& agenda() { return agenda_; }
  void hangUp() noexcept { connector_.hangUp(); }

 private:
  bool pass(bool drain);
  void runOperations();
  void checkOperations(Clock::time_point now);
  void parley(Peer& peer, const FrameHeader& header, const std::string& payload);
  Inbox* route(Peer& peer, const FrameHeader& header) override;
  void control(Peer& peer, const FrameHeader& header, const std::string& payload) override;

  Agenda agenda_;
  Connector connector_;
  std::unordered_map<uint32_t, std::unique_ptr<Group>> groups_;
  std::map<uint32_t, std::string> pastCauses_;  // Of destroyed groups, for ranks that come late.
  std::map<uint32_t, std::string> decisions_;
  std::map<std::pair<FrameKind, uint32_t>, Party*> parties_;
  uint32_t nextGroup_ = 1;
  Deadline nextCheck_ = kNever;  // No timed operation is due before.
  Watchlist armed_;
};

}  // namespace regloo
