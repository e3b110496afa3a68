#pragma once

#include <algorithm>
#include <bit>

#include "algorithms/patterns/patterns.h"

namespace regloo {

/// One member's place in a tree.
class TreeNode {
 public:
  TreeNode(const Team& team, TreeShape shape) : team_(team), shape_(shape), end_(team.size()) {
    const int self = team.self();
    if (isRoot() || shape == TreeShape::Chain) {
      parent_ = self - 1;
    } else if (shape == TreeShape::Star) {
      end_ = self + 1;
    } else {
      const int lowestBit = self & -self;
      parent_ = self - lowestBit;
      end_ = std::min(end_, self + lowestBit);
    }
  }

  bool isRoot() const { return team_.self() == 0; }
  bool hasChildren() const { return end_ > team_.self() + 1; }
  Operand parent() const { return team_.peerAt(parent_); }
  int ranksInSubtree() const { return team_.ranksIn(team_.self(), end_); }
  Range subtree(const Blocks& blocks) const { return blocks.between(team_.self(), end_); }

  /// Visits each child with the end of its subtree, farthest first: those have most to do.
  template <typename Visit>
  void forEachChild(Visit visit) const {
    for (int end = end_; end > team_.self() + 1;) {
      const int child = team_.self() + lastChildWithin(end - team_.self() - 1);
      visit(child, end);
      end = child;
    }
  }

 private:
  int lastChildWithin(int distance) const {
    if (shape_ == TreeShape::Binomial) {
      return static_cast<int>(std::bit_floor(static_cast<unsigned>(distance)));
    }
    return shape_ == TreeShape::Star ? distance : 1;
  }

  const Team& team_;
  TreeShape shape_;
  int parent_ = 0;
  int end_;
};

}  // namespace regloo
