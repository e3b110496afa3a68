#include "algorithms/collectives.h"

namespace regloo {

using enum gloo::AlgorithmKind;

TreeShape shapeOf(gloo::AlgorithmKind algorithm) {
  if (algorithm == Direct) {
    return TreeShape::Star;
  }
  return algorithm == Ring ? TreeShape::Chain : TreeShape::Binomial;
}

void reduceScatter(const Builder& builder, const Team& team, gloo::AlgorithmKind algorithm,
                   const Blocks& blocks, const ReductionPlaces& places) {
  if (algorithm == Ring) {
    ringReduceScatter(builder, team, blocks, places);
  } else {
    circulantReduceScatter(builder, team, algorithm == Direct ? team.size() : 2, blocks, places);
  }
}

void allgather(const Builder& builder, const Team& team, gloo::AlgorithmKind algorithm,
               const Blocks& blocks, Place own, Place all) {
  if (algorithm == Ring) {
    ringAllgather(builder, team, blocks, own, all);
  } else {
    circulantAllgather(builder, team, algorithm == Direct ? team.size() : 2, blocks, own, all);
  }
}

void allreduce(const Builder& builder, const Team& team, gloo::AlgorithmKind algorithm, int radix,
               Range range, Place source, Place result) {
  if (algorithm == RecursiveDoubling) {
    doublingAllreduce(builder, team, 2, range, source, result);
  } else if (algorithm == OneShot || algorithm == Direct) {
    doublingAllreduce(builder, team, team.size(), range, source, result);
  } else if (algorithm == Tree) {
    treeReduce(builder, team, TreeShape::Binomial, range, source, result);
    treeBroadcast(builder, team, TreeShape::Binomial, range, result, result);
  } else if (algorithm == Bcube) {
    const Blocks blocks = builder.cut(range, team.size());
    circulantReduceScatter(builder, team, radix, blocks, {source, result, result});
    circulantAllgather(builder, team, radix, blocks, result, result);
  } else {
    const Blocks blocks = builder.cut(range, team.size());
    const gloo::AlgorithmKind halves = algorithm == TwoShot ? Direct : algorithm;
    reduceScatter(builder, team, halves, blocks, {source, result, result});
    allgather(builder, team, halves, blocks, result, result);
  }
}

void reduce(const Builder& builder, const Team& team, gloo::AlgorithmKind algorithm, Range range,
            Place source, Place sum) {
  if (algorithm != HalvingDoubling) {
    treeReduce(builder, team, shapeOf(algorithm), range, source, sum);
    return;
  }
  const Blocks blocks = builder.cut(range, team.size());
  circulantReduceScatter(builder, team, 2, blocks, {source, sum, sum});
  treeGather(builder, team, TreeShape::Binomial, blocks, sum, sum);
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
