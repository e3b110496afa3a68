#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace regloo {

/// Counts the calls made with each tag. Some frameworks take a fresh tag for every call, so
/// neighbouring tags with equal counts are stored as one run.
class Ordinals {
 public:
  /// Returns how often `tag` has been passed before.
  uint32_t next(uint64_t tag) {
    if (tag != latestTag_) {
      switchTo(tag);
    }
    return latestCount_++;
  }

  size_t runs() const { return runs_.size(); }

 private:
  void switchTo(uint64_t tag);
  uint32_t stored(uint64_t tag) const { return std::prev(runs_.upper_bound(tag))->second; }

  std::map<uint64_t, uint32_t> runs_{{0, 0}};  // From each run's first tag to its count.
  uint64_t latestTag_ = 0;                     // Its entry in `runs_` is out of date.
  uint32_t latestCount_ = 0;
};

}  // namespace regloo
