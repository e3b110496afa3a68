#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <tuple>
#include <utility>

#include "python/core/region.h"

namespace regloo::python {

/// The memory that operations in flight use, searchable by address.
template <typename Owner>
class AccessIndex {
 public:
  /// Adds an owner's accesses, which must stay where they are until they are removed. Returns the
  /// owners that it must follow, some perhaps twice. An access is forgotten once a later write
  /// covers it, so a chain of operations on one buffer has one link for each.
  std::vector<Owner> add(std::span<const Access> accesses, Owner owner) {
    std::vector<Owner> earlier;
    if (lone_.empty() && entries_[Access::Read].empty() && entries_[Access::Write].empty()) {
      lone_ = accesses;
      loneOwner_ = owner;
      return earlier;
    }
    insert(std::exchange(lone_, {}), loneOwner_);
    for (const Access& access : accesses) {
      collect(entries_[Access::Write], access, earlier);
      if (access.mode == Access::Write) {
        collect(entries_[Access::Read], access, earlier);
      }
    }
    insert(accesses, owner);
    return earlier;
  }

  void remove(std::span<const Access> accesses) {
    if (accesses.data() == lone_.data()) {
      lone_ = {};
      return;
    }
    for (const Access& access : accesses) {
      entries_[access.mode].erase(keyOf(access));
    }
  }

 private:
  // Regions of like extent are adjacent, which bounds how far back one that overlaps can begin.
  struct Key {
    size_t longest;  // The extent, rounded up to a power of two.
    uintptr_t begin;
    const Access* access;
    bool operator<(const Key& other) const {
      return std::tie(longest, begin, access) < std::tie(other.longest, other.begin, other.access);
    }
  };
  using Entries = std::map<Key, Owner>;

  static Key keyOf(const Access& access) {
    return {std::bit_ceil(access.region.extent()), access.region.begin(), &access};
  }

  void insert(std::span<const Access> accesses, Owner owner) {
    for (const Access& access : accesses) {
      entries_[access.mode].emplace(keyOf(access), owner);
    }
  }

  static void collect(Entries& entries, const Access& access, std::vector<Owner>& earlier) {
    const Region& region = access.region;
    for (auto entry = entries.begin(); entry != entries.end();) {
      const size_t longest = entry->first.longest;
      entry =
          entries.lower_bound({longest, region.begin() - std::min(longest, region.begin()), {}});
      const auto end = entries.lower_bound({longest, region.begin() + region.extent(), {}});
      while (entry != end) {
        const Region& other = entry->first.access->region;
        const bool overlaps = region.overlaps(other);
        if (overlaps) {
          earlier.push_back(entry->second);
        }
        const bool superseded = overlaps && access.mode == Access::Write && region.covers(other);
        entry = superseded ? entries.erase(entry) : std::next(entry);
      }
      entry = entries.lower_bound({longest + 1, 0, {}});
    }
  }

  std::array<Entries, 2> entries_;  // By mode.
  std::span<const Access> lone_;    // Most calls are alone in flight, and need no entries.
  Owner loneOwner_{};
};

}  // namespace regloo::python
