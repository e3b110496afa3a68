#include "algorithms/topology.h"

#include <algorithm>
#include <utility>

namespace regloo {

Topology::Topology(std::vector<int> hostOfRank, bool sharedMemory, bool oversubscribed,
                   int linkBudget, bool oneGpu)
    : hostOfRank_(std::move(hostOfRank)),
      ranksOfHost_(*std::max_element(hostOfRank_.begin(), hostOfRank_.end()) + 1),
      sharedMemory_(sharedMemory),
      oversubscribed_(oversubscribed),
      linkBudget_(linkBudget),
      oneGpu_(oneGpu) {
  for (int rank = 0; rank < size(); rank++) {
    ranksOfHost_[hostOf(rank)].push_back(rank);
  }
  for (const std::vector<int>& ranks : ranksOfHost_) {
    smallestHost_ = std::min(smallestHost_, static_cast<int>(ranks.size()));
    largestHost_ = std::max(largestHost_, static_cast<int>(ranks.size()));
  }
}

}  // namespace regloo
