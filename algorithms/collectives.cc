#include "algorithms/collectives.h"

namespace regloo {

using enum gloo::AlgorithmKind;

namespace {

int circulantRadix(Method method, const Team& team) {
  if (method.algorithm == Direct || method.algorithm == TwoShot) {
    return team.size();
  }
  return method.algorithm == Bcube ? method.radix : 2;
}

}  // namespace

TreeShape shapeOf(gloo::AlgorithmKind algorithm) {
  if (algorithm == Direct) {
    return TreeShape::Star;
  }
  return algorithm == Ring ? TreeShape::Chain : TreeShape::Binomial;
}

void reduceScatter(const Builder& builder, const Team& team, Method method, const Blocks& blocks,
                   const ReductionPlaces& places) {
  if (method.algorithm == Ring) {
    ringReduceScatter(builder, team, blocks, places);
  } else {
    circulantReduceScatter(builder, team, circulantRadix(method, team), blocks, places);
  }
}

void allgather(const Builder& builder, const Team& team, Method method, const Blocks& blocks,
               Place own, Place all) {
  if (method.algorithm == Ring) {
    ringAllgather(builder, team, blocks, own, all);
  } else {
    circulantAllgather(builder, team, circulantRadix(method, team), blocks, own, all);
  }
}

void allreduce(const Builder& builder, const Team& team, Method method, Range range, Place source,
               Place result) {
  if (method.algorithm == RecursiveDoubling) {
    doublingAllreduce(builder, team, 2, range, source, result);
  } else if (method.algorithm == OneShot || method.algorithm == Direct) {
    doublingAllreduce(builder, team, team.size(), range, source, result);
  } else if (method.algorithm == Tree) {
    const TreeShape shape = method.radix >= team.size() ? TreeShape::Star : TreeShape::Binomial;
    treeReduce(builder, team, shape, range, source, result);
    treeBroadcast(builder, team, shape, range, result, result);
  } else {
    const Blocks blocks = builder.cut(range, team.size());
    reduceScatter(builder, team, method, blocks, {source, result, result});
    allgather(builder, team, method, blocks, result, result);
  }
}

void reduce(const Builder& builder, const Team& team, Method method, Range range, Place source,
            Place sum) {
  if (method.algorithm == TwoShot && team.size() > 1) {
    twoShotReduce(builder, team, range, source, sum);
  } else if (method.algorithm == HalvingDoubling || method.algorithm == Bcube) {
    const Blocks blocks = builder.cut(range, team.size());
    reduceScatter(builder, team, method, blocks, {source, sum, sum});
    treeGather(builder.moving(team.ranksIn(0, team.size())), team, TreeShape::Binomial, blocks, sum,
               sum);
  } else {
    treeReduce(builder, team, shapeOf(method.algorithm), range, source, sum);
  }
}

void broadcast(const Builder& builder, const Team& team, gloo::AlgorithmKind algorithm, Range range,
               Place source, Place result) {
  if (algorithm != HalvingDoubling || team.size() == 1) {
    treeBroadcast(builder, team, shapeOf(algorithm), range, source, result);
    return;
  }
  // The root deals out the whole vector and takes no part in the allgather: it sends each byte
  // once.
  const Blocks blocks = builder.cut(range, team.size() - 1);
  const Place dealt = team.self() == 0 ? source : result;
  treeScatter(builder, team, TreeShape::Binomial, blocks.spreadOut(1, 1), dealt, dealt);
  if (team.self() == 0) {
    builder.copy(range, source, result);
    builder.endRound();
  } else {
    circulantAllgather(builder, team.withoutRoot(), 2, blocks, result, result);
  }
}

}  // namespace regloo
