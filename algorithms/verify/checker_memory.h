#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "algorithms/verify/checker_order.h"

namespace regloo {

/// Expression trees over the ranks' inputs. Equal trees have equal numbers, and the input of a
/// rank has the rank's number.
class Expressions {
 public:
  explicit Expressions(size_t size) : size_(size) {}

  uint32_t combine(uint32_t left, uint32_t right);
  /// Whether the leaves are all the ranks, once each.
  bool hasEveryRankOnce(uint32_t expression);
  /// The number of leaves.
  size_t ranksIn(uint32_t expression) const {
    return expression < size_ ? 1 : nodes_[expression - size_].ranks;
  }
  /// Records that a step has rounded this sum.
  void round(uint32_t expression) { nodes_[expression - size_].rounded = true; }
  /// The most rounded sums on a path to a leaf.
  size_t roundingsIn(uint32_t expression) const {
    if (expression < size_) {
      return 0;
    }
    const Node& node = nodes_[expression - size_];
    return node.roundingsBelow + (node.rounded ? 1 : 0);
  }

 private:
  struct Node {
    uint32_t left;
    uint32_t right;
    size_t ranks;
    size_t roundingsBelow;
    bool rounded = false;
    bool complete = false;
  };

  size_t size_;
  std::vector<Node> nodes_;
  std::unordered_map<uint64_t, uint32_t> numbers_;
};

/// Consecutive elements that each hold one expression, of the inputs at consecutive offsets.
struct Piece {
  size_t count;
  uint32_t expression;
  size_t inputOffset;

  bool operator==(const Piece&) const = default;
};

/// The sizes of a rank's buffers, and where they lie in one allocation when the call is in place.
struct BufferShape {
  size_t inputCount = 0;
  size_t outputCount = 0;
  size_t inputStart = 0;
  size_t outputStart = 0;
};

/// The buffers of one rank.
class Memory {
 public:
  Memory(int rank, const BufferShape& shape, bool inPlace);

  /// Checks the bounds and overlaps of one round of this rank.
  void checkRound(std::span<const Event> round) const;

  /// Appends the pieces of a span, joining those that continue each other. False if some of it was
  /// never written.
  bool read(Operand operand, size_t count, std::vector<Piece>& pieces) const;
  void write(Operand operand, std::span<const Piece> pieces);
  void forgetScratch();

 private:
  struct Cell {
    size_t address;
    Piece piece;

    size_t end() const { return address + piece.count; }
  };

  size_t addressOf(Operand operand) const;
  void checkBounds(const Event& event, Operand operand) const;
  std::vector<Cell>::const_iterator firstEndingAfter(size_t address) const;
  /// Makes a cell end at `address` if one spans it, and returns the index of the next cell.
  size_t splitAt(size_t address);
  /// Makes one cell of this one and the one before, if it continues that.
  void joinAt(size_t index);

  BufferShape shape_;
  std::vector<Cell> cells_;  ///< In order of address.
};

}  // namespace regloo
