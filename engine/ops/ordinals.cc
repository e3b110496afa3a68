#include "engine/ops/ordinals.h"

#include <algorithm>

namespace regloo {
namespace {

constexpr uint64_t kTagsInList = 1 << 22;
// From here on a page takes less room.
constexpr ptrdiff_t kLeastMarksInPage = 128;

}  // namespace

bool Ordinals::marked(uint64_t tag) const {
  if (const auto page = pages_.find(tag / kTagsInPage); page != pages_.end()) {
    return page->second[tag % kTagsInPage];
  }
  const auto list = scattered_.find(tag / kTagsInList);
  return list != scattered_.end() && std::ranges::binary_search(list->second, tag % kTagsInList);
}

void Ordinals::mark(uint64_t tag) {
  const uint64_t number = tag / kTagsInPage;
  if (const auto page = pages_.find(number); page != pages_.end()) {
    if (page->second.set(tag % kTagsInPage).all()) {
      pages_.erase(page);
      addToRuns(number * kTagsInPage, (number + 1) * kTagsInPage, 1);
    }
    return;
  }
  std::vector<uint32_t>& list = scattered_[tag / kTagsInList];
  if (list.size() == list.capacity()) {
    list.reserve(list.size() + list.size() / 8 + 8);
  }
  const auto offset = static_cast<uint32_t>(tag % kTagsInList);
  list.insert(std::ranges::lower_bound(list, offset), offset);

  const uint64_t pageStart = offset - offset % kTagsInPage;
  const auto first = std::ranges::lower_bound(list, pageStart);
  const auto end = std::ranges::lower_bound(list, pageStart + kTagsInPage);
  if (end - first >= kLeastMarksInPage) {
    std::for_each(first, end,
                  [&page = pages_[number]](uint32_t next) { page.set(next % kTagsInPage); });
    list.erase(first, end);
    if (list.empty()) {
      scattered_.erase(tag / kTagsInList);
    }
  }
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
  uint32_t calls = latestCount_ - stored(latestTag_);
  if (calls > 0 && !marked(latestTag_)) {
    mark(latestTag_);
    calls--;
  }
  if (calls > 0) {
    addToRuns(latestTag_, latestTag_ + 1, calls);
  }
  latestTag_ = tag;
  latestCount_ = stored(tag);
}

}  // namespace regloo
