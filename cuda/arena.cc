#include "cuda/arena.h"

#include <algorithm>

namespace regloo::cuda {

void Arena::add(char* data, size_t size) {
  const std::lock_guard guard(mutex_);
  ranges_.emplace(data, Range{size, true, false});
  firstFree_ = std::min(firstFree_, data, std::less());
  free_ += size;
}

Arena::Block Arena::take(size_t size, size_t spare) {
  const size_t rounded = (std::max<size_t>(size, 1) + kAlignment - 1) / kAlignment * kAlignment;
  const std::lock_guard guard(mutex_);
  if (free_ < rounded + spare) {
    return {};
  }
  auto range = std::find_if(ranges_.lower_bound(firstFree_), ranges_.end(),
                            [](const auto& entry) { return entry.second.free; });
  firstFree_ = range->first;
  range = std::find_if(range, ranges_.end(), [&](const auto& entry) {
    return entry.second.free && entry.second.size >= rounded;
  });
  if (range == ranges_.end()) {
    return {};
  }
  auto& [data, found] = *range;
  if (found.size > rounded) {
    ranges_.emplace(data + rounded, Range{found.size - rounded, true, true});
  }
  found.size = rounded;
  found.free = false;
  free_ -= rounded;
  return {data, {this, size}};
}

void Arena::giveBack(char* data) noexcept {
  const std::lock_guard guard(mutex_);
  const auto range = ranges_.find(data);
  range->second.free = true;
  free_ += range->second.size;
  for (const auto later : {std::next(range), range}) {
    if (later != ranges_.end() && later->second.free && later->second.continues &&
        std::prev(later)->second.free) {
      data = std::prev(later)->first;
      std::prev(later)->second.size += later->second.size;
      ranges_.erase(later);
    }
  }
  firstFree_ = std::min(firstFree_, data, std::less());
}

}  // namespace regloo::cuda
