// Broadcast, reduce, gather and scatter over a tree of depth d in which a member has c children:
// binomial (d = c = ceil(log2 P) at most), star (d = 1, c = P - 1) or chain (d = P - 1, c = 1).
// Broadcast and reduce stream through the tree: d a + c n b, and c n g to reduce. Gather and
// scatter forward whole subtrees: d a + (P - 1)/P n b at the root.
//
// The subtree of a member is a run of members that starts with it, and its children's subtrees
// tile the rest of that run. So each member is reached once, and a subtree's blocks are one range.

#include "algorithms/patterns/patterns.h"
#include "algorithms/patterns/tree_node.h"

namespace regloo {

void treeReduce(const Builder& builder, const Team& team, TreeShape shape, Range range,
                Place source, Place sum) {
  const TreeNode node(team, shape);
  const int own = team.ranksAt(team.self());
  if (node.hasChildren()) {
    Schedule& step = builder.step(range.count()).from(builder.sumAt(source, range, own));
    node.forEachChild([&](int child, int end) {
      step.from(builder.sumFrom(team.peerAt(child), team.ranksIn(child, end)));
    });
    step.to(builder.sumAt(sum, range, node.ranksInSubtree()));
    if (!node.isRoot()) {
      step.to(node.parent());
    }
  } else if (node.isRoot()) {
    builder.copy(range, source, sum);
  } else {
    builder.moving(own).send(range, source, node.parent());
  }
  builder.endRound();
}

void treeBroadcast(const Builder& builder, const Team& team, TreeShape shape, Range range,
                   Place source, Place result) {
  const TreeNode node(team, shape);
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
  const TreeNode node(team, shape);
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
  const TreeNode node(team, shape);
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
