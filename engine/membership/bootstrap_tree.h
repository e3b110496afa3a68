#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/progress/dispatcher.h"

namespace regloo {

/// One rank's part in gathering the records of a new group over live connections.
///
/// The ranks form a binomial tree, in which a rank's subtree is a range that begins with itself.
/// Each joins its parent, and reports its subtree's records once it has them all. Rank 0 then sends
/// the whole table down. Until then a rank that dies is simply forgotten, and another may take its
/// place. Only a process that is in this very bootstrap answers, so a stale record costs one call.
class BootstrapTree final : ControlHandler {
 public:
  /// A rank that has been asked whether it is here.
  struct Asked : ControlExchange {
    using ControlExchange::ControlExchange;
    bool settled() const { return present || absent || peer.lost(); }
    bool present = false;
    bool absent = false;
    bool complete = false;  ///< Its whole subtree is present.
    std::string trouble;
  };

  /// With `holds`, rank 0 sends the table down only when it is told to.
  BootstrapTree(Dispatcher& dispatcher, Record own, bool holds = false);
  BootstrapTree(const BootstrapTree&) = delete;
  BootstrapTree& operator=(const BootstrapTree&) = delete;
  ~BootstrapTree();

  /// The key for this rank's record in a store. It works only while the bootstrap lasts.
  const Nonce& startUpKey() const { return public_.endpoint.key; }

  static int parentOf(int rank) { return rank & (rank - 1); }
  static std::vector<int> childrenOf(int rank, int size);

  /// Drops any earlier candidate for the parent.
  void join(const Record& parent);
  /// Null before the first call of `join`.
  const Asked* parent() const { return parent_ ? &*parent_ : nullptr; }
  bool joined() const { return parent_ && parent_->present && !parent_->peer.lost(); }
  bool hasChild(int rank) const { return children_.contains(rank); }
  /// Whether that child has joined, and reported its whole subtree.
  bool childComplete(int rank) const;
  bool subtreeComplete() const;
  /// Why this rank has not been able to join its parent, if it has tried.
  std::string trouble() const;

  /// If the record claims our own rank and its owner is here, the bootstrap fails.
  const Asked& ask(const Record& record);

  /// Has the highest rank that this one is joined to give up and find out who is missing.
  void expire();
  bool expired() const { return expired_; }

  /// Tells every rank that this one is in touch with. The first cause stays.
  void fail(const Cause& cause);
  const Cause& failure() const { return failure_; }
  /// Whether the failure was found here, so that others may not have heard of it.
  bool foundFailure() const { return foundFailure_; }

  /// Since when rank 0 has held the whole table back.
  const std::optional<Clock::time_point>& heldSince() const { return heldSince_; }
  void conclude();
  bool concluded() const { return concluded_; }
  /// Everybody's records, once it has concluded or is held. Throws an IoException if they are
  /// malformed.
  std::vector<Record> table() const;

 private:
  struct Child : ControlExchange {
    using ControlExchange::ControlExchange;
    std::string records;
    bool complete = false;
  };

  void hear(Peer& peer, const FrameHeader& header, const std::string& payload) override;
  void onPeerLost() override;
  void hearParent(uint64_t message, const std::string& payload);
  void hearChild(Child& child, uint64_t message, const std::string& payload);
  void adopt(Peer& peer, const Record& record);
  void collect(std::string& records, const std::string& part) const;
  void report();
  void spread(const Cause& cause);

  Dispatcher& dispatcher_;
  const Record own_;
  const std::string encoded_;
  Record public_;
  bool holds_;
  std::optional<Clock::time_point> heldSince_;
  std::optional<Asked> parent_;
  std::string earlierObstacle_;  // To the same parent.
  std::map<int, Child> children_;
  std::list<Asked> asked_;
  bool reported_ = false;
  std::string table_;
  bool concluded_ = false;
  bool expired_ = false;
  Cause failure_;
  bool foundFailure_ = false;
  Dispatcher::Subscription subscription_{dispatcher_, FrameKind::Bootstrap, own_.group, *this};
};

}  // namespace regloo
