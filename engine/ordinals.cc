#include "engine/ordinals.h"

namespace regloo {

uint32_t Ordinals::stored(uint64_t tag) const {
  const auto page = pages_.find(tag / kTagsInPage);
  return runCount(tag) + (page != pages_.end() && page->second[tag % kTagsInPage] ? 1 : 0);
}

void Ordinals::addToRuns(uint64_t first, uint64_t end, uint32_t calls) {
  runs_.emplace(end, runCount(end));
  for (auto run = runs_.emplace(first, runCount(first)).first; run->first < end; ++run) {
    run->second += calls;
  }
  for (const uint64_t start : {end, first}) {
    if (start > 0 && runCount(start - 1) == runCount(start)) {
      runs_.erase(start);
    }
  }
}

void Ordinals::switchTo(uint64_t tag) {
  if (uint32_t calls = latestCount_ - stored(latestTag_); calls > 0) {
    const uint64_t number = latestTag_ / kTagsInPage;
    auto& page = pages_[number];
    if (!page[latestTag_ % kTagsInPage]) {
      page.set(latestTag_ % kTagsInPage);
      calls--;
    }
    if (calls > 0) {
      addToRuns(latestTag_, latestTag_ + 1, calls);
    }
    if (page.all()) {
      pages_.erase(number);
      addToRuns(number * kTagsInPage, (number + 1) * kTagsInPage, 1);
    }
  }
  latestTag_ = tag;
  latestCount_ = stored(tag);
}

}  // namespace regloo
