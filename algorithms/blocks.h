#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace regloo {

template <typename Integer>
constexpr Integer divideRoundingUp(Integer dividend, Integer divisor) {
  return dividend / divisor + (dividend % divisor == 0 ? 0 : 1);
}

/// Positions in the vector that a pattern works on.
struct Range {
  size_t begin = 0;
  size_t end = 0;

  size_t count() const { return end - begin; }
};

/// A range cut into consecutive blocks, one for each member of a team. Members past the last cut
/// have empty blocks.
class Blocks {
 public:
  /// Block i runs from `cuts[i]` to `cuts[i + 1]`.
  explicit Blocks(std::span<const size_t> cuts)
      : whole_{cuts.front(), cuts.back()}, parts_(cuts.size() - 1), cuts_(cuts.data()) {}

  /// Nearly equal blocks, of whole cache lines if each gets several, or if `wholeLines` insists.
  Blocks(Range whole, size_t parts, size_t elementSize, bool wholeLines = false)
      : whole_(whole), parts_(parts) {
    size_t line = kLineBytes;
    for (size_t size = elementSize; line > 1 && size % 2 == 0; size /= 2) {
      line /= 2;
    }
    unit_ = wholeLines || whole.count() >= kFewestLines * line * parts ? line : 1;
    const size_t units = whole.count() / unit_;
    unitsEach_ = units / parts;
    longBlocks_ = units % parts;
  }

  /// The same blocks in a larger team, at every `stride`-th member from `first`. The other members
  /// have empty ones.
  Blocks spreadOut(size_t first, size_t stride) const {
    Blocks blocks = *this;
    blocks.first_ = first;
    blocks.stride_ = stride;
    return blocks;
  }

  Range whole() const { return whole_; }
  Range operator[](size_t member) const { return between(member, member + 1); }
  /// The blocks of members `first` to `end` - 1.
  Range between(size_t first, size_t end) const { return {cut(first), cut(end)}; }

 private:
  static constexpr size_t kLineBytes = 64;
  static constexpr size_t kFewestLines = 4;

  size_t cut(size_t member) const {
    const size_t behind = member - std::min(member, first_);
    const size_t index = stride_ == 1 ? behind : divideRoundingUp(behind, stride_);
    if (index >= parts_) {
      return whole_.end;
    }
    if (cuts_ != nullptr) {
      return cuts_[index];
    }
    return whole_.begin + (index * unitsEach_ + std::min(index, longBlocks_)) * unit_;
  }

  Range whole_;
  size_t parts_;
  const size_t* cuts_ = nullptr;
  size_t unit_ = 1;
  size_t unitsEach_ = 0;
  size_t longBlocks_ = 0;  ///< The first blocks have one unit more.
  size_t first_ = 0;
  size_t stride_ = 1;
};

}  // namespace regloo
