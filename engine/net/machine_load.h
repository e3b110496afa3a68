#pragma once

#include <algorithm>
#include <map>

#include "os/host.h"

namespace regloo {

/// The ranks under one kernel. Those whose masks start at different cores are taken to have
/// separate ones.
class MachineLoad {
 public:
  /// `quotaGroup` is 0 for a rank that has no quota.
  void add(const Cores& cores, uint64_t quotaGroup) {
    ranks_++;
    int& count = coresFrom_[cores.first];
    count = std::max<int>(count, cores.count);
    if (quotaGroup != 0) {
      quotas_.try_emplace(quotaGroup, Quota{cores.limit, 0}).first->second.ranks++;
    }
  }

  bool exceedsQuota(uint64_t quotaGroup) const {
    const auto quota = quotas_.find(quotaGroup);
    return quota != quotas_.end() && quota->second.ranks > quota->second.cores;
  }

  bool isOversubscribed() const { return coresForRank() == 0; }

  /// How many whole cores the ranks can have each.
  int coresForRank() const {
    int cores = 0;
    for (const auto& [first, count] : coresFrom_) {
      cores += count;
    }
    cores /= ranks_;
    for (const auto& [group, quota] : quotas_) {
      cores = std::min(cores, quota.cores / quota.ranks);
    }
    return cores;
  }

 private:
  struct Quota {
    int cores;
    int ranks;
  };

  int ranks_ = 0;
  std::map<int, int> coresFrom_;
  std::map<uint64_t, Quota> quotas_;
};

}  // namespace regloo
