#pragma once

#include <array>

#include "algorithms/catalog.h"
#include "common/deadline.h"

namespace regloo {

/// A group's calls so far, by kind.
struct CallCounts {
  struct Kind {
    void add(size_t size) {
      calls++;
      bytes += size;
    }
    uint64_t calls = 0;
    uint64_t bytes = 0;
    Clock::duration waited{};
  };

  Kind& of(gloo::CollectiveKind collective) { return collectives[static_cast<size_t>(collective)]; }

  std::array<Kind, kCollectiveKinds> collectives;
  Kind sends;
  Kind receives;
  Clock::duration longestWait{};  ///< Of the calls that were logged as slow.
};

}  // namespace regloo
