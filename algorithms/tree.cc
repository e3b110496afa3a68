// Broadcast, reduce, gather and scatter over a tree of depth d in which a member has c children:
// binomial (d = c = ceil(log2 P) at most), star (d = 1, c = P - 1) or chain (d = P - 1, c = 1).
// Broadcast and reduce stream through the tree: d a + c n b, and c n g to reduce. Gather and
// scatter forward whole subtrees: d a + (P - 1)/P n b at the root.
//
// The subtree of a member is a run of members that starts with it, and its children's subtrees
// tile the rest of that run. So each member is reached once, and a subtree's blocks are one range.

#include <algorithm>
#include <bit>

#include "algorithms/patterns.h"

namespace regloo {
namespace {

/// One member's place in a tree.
class Node {
 public:
  Node(const Team& team, TreeShape shape) : team_(team), shape_(shape), end_(team.size()) {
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

}  // namespace

void treeReduce(const Builder& builder, const Team& team, TreeShape shape, Range range,
                Place source, Place sum) {
  const Node node(team, shape);
  if (node.hasChildren()) {
    Schedule& step = builder.step(range.count()).from(source.at(range));
    node.forEachChild([&](int child, int /*end*/) { step.from(team.peerAt(child)); });
    step.to(sum.at(range));
    if (!node.isRoot()) {
      step.to(node.parent());
    }
  } else if (node.isRoot()) {
    builder.copy(range, source, sum);
  } else {
    builder.send(range, source, node.parent());
  }
  builder.endRound();
}

void treeBroadcast(const Builder& builder, const Team& team, TreeShape shape, Range range,
                   Place source, Place result) {
  const Node node(team, shape);
  if (team.size() > 1) {
    Schedule& step = builder.step(range.count());
    if (node.isRoot()) {
      step.from(source.at(range));
    } else {
      step.from(node.parent()).to(result.at(range));
    }
    node.forEachChild([&](int child, int /*end*/) { step.to(team.peerAt(child)); });
  }
  if (node.isRoot()) {
    builder.copy(range, source, result);
  }
  builder.endRound();
}

void treeGather(const Builder& builder, const Team& team, TreeShape shape, const Blocks& blocks,
                Place own, Place all) {
  const Node node(team, shape);
  const bool collects = node.isRoot() || node.hasChildren();
  if (collects) {
    builder.copy(blocks[team.self()], own, all);
    node.forEachChild([&](int child, int end) {
      builder.receive(blocks.between(child, end), team.peerAt(child), all);
    });
    builder.endRound();
  }
  if (!node.isRoot()) {
    builder.send(node.subtree(blocks), collects ? all : own, node.parent());
    builder.endRound();
  }
}

void treeScatter(const Builder& builder, const Team& team, TreeShape shape, const Blocks& blocks,
                 Place all, Place own) {
  const Node node(team, shape);
  const bool distributes = node.isRoot() || node.hasChildren();
  if (!node.isRoot()) {
    builder.receive(node.subtree(blocks), node.parent(), distributes ? all : own);
    builder.endRound();
  }
  if (distributes) {
    node.forEachChild([&](int child, int end) {
      builder.send(blocks.between(child, end), all, team.peerAt(child));
    });
    builder.copy(blocks[team.self()], all, own);
    builder.endRound();
  }
}

}  // namespace regloo
