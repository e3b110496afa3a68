#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace regloo::python {

/// The bytes of a strided array, on the host or on a GPU. They are never read.
class Region {
 public:
  struct Dimension {
    size_t count;
    size_t stride;  ///< In bytes.
    bool operator==(const Dimension&) const = default;
  };

  /// `bytes` from `first`, repeated along each dimension.
  Region(const void* first, size_t bytes, std::vector<Dimension> dimensions = {});

  uintptr_t begin() const { return begin_; }
  /// From its first byte to its last, gaps included.
  size_t extent() const { return extent_; }

  /// Exact: two columns of a matrix do not overlap.
  bool overlaps(const Region& other) const;
  /// Never true unless it has all of `other`'s bytes. If it has gaps, it covers only its equal.
  bool covers(const Region& other) const;

 private:
  uintptr_t begin_;
  size_t run_;
  size_t extent_ = 0;
  std::vector<Dimension> dimensions_;  // The longest stride first.
};

/// What an operation does to some memory.
struct Access {
  enum Mode : uint8_t { Read, Write };

  bool conflictsWith(const Access& other) const {
    return (mode == Write || other.mode == Write) && region.overlaps(other.region);
  }

  Region region;
  Mode mode;
};

bool conflict(std::span<const Access> some, std::span<const Access> others);

}  // namespace regloo::python
