#pragma once

#include <cstdint>
#include <span>

#include "os/descriptor.h"

namespace regloo {

/// One descriptor that is readable while any of several is ready.
class PollSet {
 public:
  PollSet();

  /// Counts `descriptor` while it is readable. `ready` then reports its `tag`.
  void add(int descriptor, uint64_t tag = 0) const;
  void remove(int descriptor) const;
  /// Changes the `poll` events that count for a descriptor, from `events` to `wanted`. Returns
  /// false if it cannot.
  bool change(int descriptor, short& events, short wanted) const;

  /// The tags of some descriptors that are ready now, written to `room`.
  std::span<uint64_t> ready(std::span<uint64_t> room) const;
  int descriptor() const { return set_.get(); }

 private:
  Descriptor set_;
};

}  // namespace regloo
