#include "engine/ops/plan_cache.h"

#include <algorithm>

namespace regloo {
namespace {

// A training step cycles through a few shapes of call, or has one for each bucket in flight.
constexpr size_t kLeastKept = 8;
constexpr size_t kMostKept = 256;

}  // namespace

void PlanCache::bringForward(const gloo::Call& call) {
  auto slot =
      std::ranges::find_if(idle_, [&](auto& idle) { return asCollective(*idle)->fits(call); });
  if (slot == idle_.end()) {
    if (idle_.size() < kLeastKept) {
      idle_.push_back(std::make_unique<Collective>(context_));
    }
    slot = std::prev(idle_.end());
    asCollective(**slot)->reshape(call);
  }
  idle_.splice(idle_.begin(), idle_, slot);
}

void PlanCache::takeBack(Operations& list, Operations::iterator slot) {
  asCollective(**slot)->end();
  idle_.splice(idle_.begin(), list, slot);
  if (idle_.size() > kMostKept) {
    idle_.pop_back();
  }
}

}  // namespace regloo
