#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "algorithms/topology.h"
#include "engine/member.h"

namespace regloo {

class Connector;

/// Who is in a group: a map from ranks to endpoints, whose connections open on first use.
class Roster {
 public:
  Roster(const Record& own, Connector& connector);
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  ~Roster();

  const Connector& connector() const { return connector_; }
  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }
  const Record& ownRecord() const { return *members_[rank_].record; }
  /// Throws EnforceNotMet if the rank was never introduced.
  const Record& recordOf(int rank) const;
  Member& member(int rank) { return members_[rank]; }
  const Member& member(int rank) const { return members_[rank]; }

  /// Throws an IoException if the record's owner was started differently from this rank.
  void introduce(Record record);

  /// The member, with its connection under way. Throws EnforceNotMet if it was never introduced.
  Member& reach(int rank) {
    Member& found = members_[rank];
    if (!found.attached) {
      attach(found);
    }
    return found;
  }

  /// The member that sent a frame. Throws if the peer has no business to speak for that rank.
  Member& sender(Peer& peer, const FrameHeader& header);

  /// Neighbours are the ranks at a distance of a power of two. Their links join all ranks even if
  /// several are lost.
  void reachNeighbours();
  /// Has a rank get our news as the neighbours do. Returns whether it did not before.
  bool confideIn(int rank);
  void tellNeighbours(FrameKind kind, const Key& key, uint64_t word, const std::string& payload);
  /// Whether any other rank has begun to use the group.
  bool anyAcquainted() const { return std::ranges::any_of(members_, &Member::acquainted); }
  /// Why there is no link to a rank that has been reached for, or "".
  std::string obstacleTo(int rank) const;

  /// A provisional roster holds what other members send until `renumber` says who they are.
  void makeProvisional() { provisional_ = true; }
  bool provisional() const { return provisional_; }
  void renumber(int rank, int size);

  /// Throws EnforceNotMet unless every member has been introduced.
  const Topology& topology();
  /// For a sub-group, which shares its parent's cores.
  void assumeCrowded() { crowded_ = true; }

  /// "rank 3 (hostname)".
  std::string nameOf(int rank) const;

 private:
  void attach(Member& member);
  bool isCrowded() const;

  int rank_;
  Connector& connector_;
  std::deque<Member> members_;
  std::vector<int> confidants_;
  std::optional<Topology> topology_;
  bool crowded_ = false;
  bool provisional_ = false;
};

}  // namespace regloo
