#pragma once

#include <limits>
#include <vector>

namespace regloo {

/// What the ranks of a group agreed about their machines when they connected. It is the same on
/// every rank, and so may shape a schedule.
class Topology {
 public:
  /// `hostOfRank` numbers the hosts from 0, in order of their lowest rank. `sharedMemory`: the
  /// ranks of each host reach each other through it. `oversubscribed`: a host has more ranks than
  /// cores. `linkBudget`: how many peers every rank can afford to connect to. `oneGpu`: each host
  /// has just one, for its ranks to share.
  Topology(std::vector<int> hostOfRank, bool sharedMemory, bool oversubscribed,
           int linkBudget = std::numeric_limits<int>::max(), bool oneGpu = false);

  int size() const { return static_cast<int>(hostOfRank_.size()); }
  int hostCount() const { return static_cast<int>(ranksOfHost_.size()); }
  int hostOf(int rank) const { return hostOfRank_[rank]; }
  const std::vector<int>& ranksOf(int host) const { return ranksOfHost_[host]; }
  /// The fewest ranks that a host has.
  int smallestHost() const { return smallestHost_; }
  int largestHost() const { return largestHost_; }
  bool sharedMemory() const { return sharedMemory_; }
  bool oversubscribed() const { return oversubscribed_; }
  int linkBudget() const { return linkBudget_; }
  bool oneGpu() const { return oneGpu_; }

 private:
  std::vector<int> hostOfRank_;
  std::vector<std::vector<int>> ranksOfHost_;
  int smallestHost_ = std::numeric_limits<int>::max();
  int largestHost_ = 0;
  bool sharedMemory_;
  bool oversubscribed_;
  int linkBudget_;
  bool oneGpu_;
};

}  // namespace regloo
