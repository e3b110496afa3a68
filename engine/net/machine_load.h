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
      spareQuota_.try_emplace(quotaGroup, cores.limit).first->second--;
    }
  }

  bool exceedsQuota(uint64_t quotaGroup) const {
    const auto spare = spareQuota_.find(quotaGroup);
    return spare != spareQuota_.end() && spare->second < 0;
  }

  bool isOversubscribed() const {
    int cores = 0;
    for (const auto& [first, count] : coresFrom_) {
      cores += count;
    }
    return ranks_ > cores ||
           std::ranges::any_of(spareQuota_, [](const auto& group) { return group.second < 0; });
  }

 private:
  int ranks_ = 0;
  std::map<int, int> coresFrom_;
  std::map<uint64_t, int> spareQuota_;
};

}  // namespace regloo
