// Random calls against a serial reference. `--gtest_random_seed=N` draws other calls.

#include "tests/support/random_calls.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

RankBody randomCalls(Wiring wiring) {
  return [wiring](const Context& context) {
    const int seed = GTEST_FLAG_GET(random_seed);
    SCOPED_TRACE(gloo::MakeString("with --gtest_random_seed=", seed));
    std::seed_seq sequence{seed, static_cast<int>(wiring), context->size};
    std::mt19937_64 seeds(sequence);
    tryEveryAlgorithm(*context, seeds, {3000});
    tryEveryAlgorithm(*context, seeds, {isSlow(wiring) ? 20000U : 200000U / context->size});
  };
}

using RandomCollectives = WiringTest;

TEST_P(RandomCollectives, MatchTheReference) {
  for (const int size : sweep(GetParam(), {1, 2, 3, 4, 6, 9}, {3})) {
    runThreads(size, GetParam(), randomCalls(GetParam()));
  }
}

REGLOO_ON_EVERY_WIRING(RandomCollectives, REGLOO_FABRICS);

using RandomCollectivesAcrossProcesses = WiringTest;

TEST_P(RandomCollectivesAcrossProcesses, MatchTheReference) {
  runProcesses(isBrief(GetParam()) ? 4 : 7, GetParam(), randomCalls(GetParam()));
}

REGLOO_ON_WIRINGS(RandomCollectivesAcrossProcesses, Wiring::Shm, Wiring::Tcp, REGLOO_ALL_FABRICS);

}  // namespace
}  // namespace regloo::test
