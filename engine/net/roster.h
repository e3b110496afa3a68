#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "algorithms/topology.h"
#include "engine/net/member.h"

namespace regloo {

class Connector;

/// Who is in a group: a map from ranks to endpoints, whose connections open on first use. A rank
/// of a large group uses few others, so the rest are kept only as their encoded records.
class Roster {
 public:
  Roster(const Record& own, Connector& connector);
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  ~Roster();

  Connector& connector() const { return connector_; }
  /// The engine's number for the group.
  uint32_t group() const { return group_; }
  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }
  const Record& ownRecord() const { return *members_[rank_]->record; }
  /// Whether the rank has been introduced.
  bool knows(int rank) const;
  bool knowsAll() const { return known_ == size(); }
  /// The number of lower ranks on this host, among those introduced.
  int localRank() const;
  /// Throws EnforceNotMet unless the rank has been introduced.
  Record recordOf(int rank) const;

  /// Puts the member in use, so it is not for a scan of all ranks. It stays at its address.
  Member& member(int rank) { return use(rank); }
  const Member& member(int rank) const { return use(rank); }
  /// By rank. They include all that have a peer or have left.
  std::map<int, Member>& inUse() { return inUse_; }

  /// Throws an IoException if the record's owner was started differently from this rank.
  void introduce(Record record);

  /// The member, with its connection under way. Throws EnforceNotMet if it was never introduced.
  Member& reach(int rank) {
    Member& found = use(rank);
    if (!found.attached) {
      attach(found);
    }
    return found;
  }

  /// The member that sent a frame. Null if the group has lost an earlier link to it. Throws if the
  /// peer has no business to speak for that rank.
  Member* sender(Peer& peer, const FrameHeader& header);
  /// Whether that is the rank's endpoint, as far as is known.
  bool isAt(uint32_t rank, const Peer& peer) const;
  void presumeDown(int rank);
  /// Sees to lifelines to all ranks of a small group, and to the neighbours in a large one.
  void watchMembers();
  /// The endpoint's addresses have changed.
  void refreshOwnRecord();

  /// Neighbours are the ranks at a distance of a power of two. Their links join all ranks even if
  /// several are lost.
  void reachNeighbours();
  /// Has a rank get our news as the neighbours do. Returns whether it did not before.
  bool subscribe(int rank);
  void tellNeighbours(FrameKind kind, const Key& key, uint64_t word, const std::string& payload);
  /// Whether any other rank has begun to use the group.
  bool anyAcquainted() const;
  /// Why there is no link to a rank that has been reached for, or "".
  std::string obstacleTo(int rank) const;

  /// A provisional roster holds what other members send until `renumber` says who they are.
  void makeProvisional() { provisional_ = true; }
  bool provisional() const { return provisional_; }
  void renumber(int rank, int size);

  /// Throws EnforceNotMet unless every member has been introduced.
  const Topology& topology();
  /// For a sub-group, which shares its parent's cores.
  void assumeOversubscribed() { oversubscribed_ = true; }

  /// "rank 3 (hostname)".
  std::string nameOf(int rank) const;
  std::string ownName() const { return nameOf(rank_); }
  /// Throws EnforceNotMet unless this is a rank of the group.
  void checkRank(int rank) const;

 private:
  static constexpr size_t kUnknown = SIZE_MAX;

  Member& use(int rank) const {
    return members_[rank] != nullptr ? *members_[rank] : beginToUse(rank);
  }
  Member& beginToUse(int rank) const;
  Record decode(int rank) const;
  void attach(Member& member);
  std::vector<int> neighbours() const;

  uint32_t group_;
  int rank_;
  int known_ = 1;
  Connector& connector_;
  mutable std::map<int, Member> inUse_;
  mutable std::vector<Member*> members_;  // Null unless in use.
  std::string encoded_;                   // The records of those that were not, when introduced.
  std::vector<size_t> offsets_;           // Of each rank's in there.
  std::vector<int> subscribers_;
  std::optional<Topology> topology_;
  bool oversubscribed_ = false;
  bool provisional_ = false;
};

}  // namespace regloo
