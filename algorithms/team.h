#pragma once

#include <algorithm>
#include <span>

#include "algorithms/schedule.h"
#include "algorithms/topology.h"

namespace regloo {

/// Ranks that run a pattern together, as one of them sees it. Members are numbered from 0, and a
/// rooted pattern has its root at member 0. A team is a view: it owns no list.
class Team {
 public:
  /// Ranks 0 to `size` - 1.
  Team(int size, int rank) : size_(size), self_(rank), period_(size) {}

  /// The listed ranks, of which `rank` is one.
  Team(std::span<const int> ranks, int rank)
      : Team(static_cast<int>(ranks.size()), indexIn(ranks, rank)) {
    ranks_ = ranks.data();
  }

  /// The ranks of a host, numbered from `root` if that is one of them. Without `rank` it is only a
  /// list.
  static Team ofHost(const Topology& topology, int host, int root, int rank = -1) {
    const std::vector<int>& ranks = topology.ranksOf(host);
    return Team(ranks, rank).rootedAt(topology.hostOf(root) == host ? indexIn(ranks, root) : 0);
  }

  /// Member `rail` of each host's team, numbered from the host of `root`.
  static Team alongRail(const Topology& topology, int rank, int rail, int root) {
    const int rootsHost = topology.hostOf(root);
    Team team(topology.hostCount(), topology.hostOf(rank));
    team.topology_ = &topology;
    team.rail_ = rail;
    team.root_ = ofHost(topology, rootsHost, root).rankOf(rail);
    return team.rootedAt(rootsHost);
  }

  static int indexIn(std::span<const int> ranks, int rank) {
    return static_cast<int>(std::find(ranks.begin(), ranks.end(), rank) - ranks.begin());
  }

  /// The same circle, numbered from `member`.
  Team rootedAt(int member) const {
    Team team = *this;
    team.first_ = member;
    team.self_ = ahead(-member);
    return team;
  }

  /// Members 1 and up, for one of them.
  Team withoutRoot() const {
    Team team = *this;
    team.first_++;
    team.size_--;
    team.self_--;
    return team;
  }

  int size() const { return size_; }
  int self() const { return self_; }

  /// The member `distance` places round the circle from this one, at most one turn either way.
  int ahead(int distance) const {
    const int member = self_ + distance;
    if (member < 0) {
      return member + size_;
    }
    return member < size_ ? member : member - size_;
  }

  int rankOf(int member) const {
    const int index = indexOf(member);
    if (topology_ == nullptr) {
      return ranks_ == nullptr ? index : ranks_[index];
    }
    return topology_->hostOf(root_) == index ? root_ : topology_->ranksOf(index)[rail_];
  }

  /// How many ranks members `first` to `end` - 1 speak for in a reduction. On a rail, each has the
  /// sum of its host.
  int ranksIn(int first, int end) const {
    if (topology_ == nullptr) {
      return end - first;
    }
    size_t ranks = 0;
    for (int member = first; member < end; member++) {
      ranks += topology_->ranksOf(indexOf(member)).size();
    }
    return static_cast<int>(ranks);
  }
  int ranksAt(int member) const { return ranksIn(member, member + 1); }

  Operand peerAt(int member) const { return peer(rankOf(member)); }
  Operand peerAhead(int distance) const { return peerAt(ahead(distance)); }

 private:
  int indexOf(int member) const {
    return first_ + member - (first_ + member < period_ ? 0 : period_);
  }

  int size_;
  int self_;
  int period_;  ///< Ranks in the underlying list, which `first_` rotates.
  int first_ = 0;
  const int* ranks_ = nullptr;
  const Topology* topology_ = nullptr;
  int rail_ = 0;
  int root_ = 0;  ///< Stands for its host on the rail.
};

}  // namespace regloo
