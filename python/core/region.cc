#include "python/core/region.h"

#include <algorithm>
#include <functional>

namespace regloo::python {
namespace {

/// A region, or a slice of one along its first dimension.
struct Slice {
  int64_t begin;
  int64_t extent;
  std::span<const Region::Dimension> dimensions;

  int64_t stride() const { return dimensions.empty() ? 0 : static_cast<int64_t>(front().stride); }
  int64_t last() const { return static_cast<int64_t>(front().count) - 1; }
  Slice at(int64_t index) const {
    return {begin + index * stride(), extent - last() * stride(), dimensions.subspan(1)};
  }
  const Region::Dimension& front() const { return dimensions.front(); }
};

bool intersect(Slice coarse, Slice fine) {
  if (coarse.begin >= fine.begin + fine.extent || fine.begin >= coarse.begin + coarse.extent) {
    return false;
  }
  if (coarse.stride() < fine.stride()) {
    std::swap(coarse, fine);
  }
  const int64_t stride = coarse.stride();
  if (stride == 0) {
    return true;
  }
  // With equal strides only the difference of the indices matters, so views of one tensor are
  // compared in a few steps.
  int64_t first = 0;
  if (fine.stride() == stride) {
    first = -fine.last();
    fine = fine.at(0);
  }
  const int64_t distance = fine.begin - coarse.begin;
  first = std::max(first, (distance - coarse.at(0).extent) / stride);
  const int64_t last = std::min(coarse.last(), (distance + fine.extent) / stride);
  for (int64_t index = first; index <= last; index++) {
    if (intersect(coarse.at(index), fine)) {
      return true;
    }
  }
  return false;
}

}  // namespace

Region::Region(const void* first, size_t bytes, std::vector<Dimension> dimensions)
    : begin_(reinterpret_cast<uintptr_t>(first)), run_(bytes), dimensions_(std::move(dimensions)) {
  if (bytes == 0 || std::ranges::count(dimensions_, size_t{0}, &Dimension::count) > 0) {
    return;
  }
  std::erase_if(dimensions_, [](const Dimension& along) { return along.count == 1; });
  std::ranges::sort(dimensions_, std::greater(), &Dimension::stride);
  for (; !dimensions_.empty() && dimensions_.back().stride <= run_; dimensions_.pop_back()) {
    run_ += (dimensions_.back().count - 1) * dimensions_.back().stride;
  }
  extent_ = run_;
  for (const Dimension& along : dimensions_) {
    extent_ += (along.count - 1) * along.stride;
  }
}

bool Region::overlaps(const Region& other) const {
  const auto whole = [](const Region& region) {
    return Slice{static_cast<int64_t>(region.begin_), static_cast<int64_t>(region.extent_),
                 region.dimensions_};
  };
  return extent_ > 0 && other.extent_ > 0 && intersect(whole(*this), whole(other));
}

bool Region::covers(const Region& other) const {
  if (dimensions_.empty()) {
    return begin_ <= other.begin_ && other.begin_ + other.extent_ <= begin_ + extent_;
  }
  return begin_ == other.begin_ && run_ == other.run_ && dimensions_ == other.dimensions_;
}

bool conflict(std::span<const Access> some, std::span<const Access> others) {
  return std::ranges::any_of(some, [&](const Access& one) {
    return std::ranges::any_of(others,
                               [&](const Access& other) { return one.conflictsWith(other); });
  });
}

}  // namespace regloo::python
