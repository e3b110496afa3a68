#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace regloo {

/// Counts the calls made with each tag. Some frameworks take a fresh tag for every call, so a tag's
/// first use costs four bytes if it lies alone and one bit if not, and neighbouring tags with equal
/// counts are stored as one run.
class Ordinals {
 public:
  /// Returns how often `tag` has been passed before.
  uint32_t next(uint64_t tag) {
    if (tag != latestTag_) {
      switchTo(tag);
    }
    return latestCount_++;
  }

  uint32_t count(uint64_t tag) const { return tag == latestTag_ ? latestCount_ : stored(tag); }

  /// The runs, pages and lists that it holds.
  size_t entries() const { return runs_.size() + pages_.size() + scattered_.size(); }
  static constexpr size_t kTagsInPage = 4096;

 private:
  void switchTo(uint64_t tag);
  uint32_t runCount(uint64_t tag) const { return std::prev(runs_.upper_bound(tag))->second; }
  uint32_t stored(uint64_t tag) const { return runCount(tag) + (marked(tag) ? 1 : 0); }
  bool marked(uint64_t tag) const;
  void mark(uint64_t tag);
  void addToRuns(uint64_t first, uint64_t end, uint32_t calls);

  // A tag's count is that of its run, plus one if it is marked in a page or in a list.
  std::map<uint64_t, uint32_t> runs_{{0, 0}};  // From each run's first tag.
  std::map<uint64_t, std::bitset<kTagsInPage>> pages_;
  std::map<uint64_t, std::vector<uint32_t>> scattered_;  // Sorted lists, for tags with no page.
  uint64_t latestTag_ = 0;                               // What is stored for it is out of date.
  uint32_t latestCount_ = 0;
};

}  // namespace regloo
