#include "engine/ordinals.h"

namespace regloo {

void Ordinals::switchTo(uint64_t tag) {
  runs_.emplace(latestTag_ + 1, stored(latestTag_ + 1));
  runs_[latestTag_] = latestCount_;
  for (const uint64_t start : {latestTag_ + 1, latestTag_}) {
    if (start > 0 && stored(start - 1) == stored(start)) {
      runs_.erase(start);
    }
  }
  latestTag_ = tag;
  latestCount_ = stored(tag);
}

}  // namespace regloo
