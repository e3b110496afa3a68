// Many real processes, and few descriptors.

#include <sys/resource.h>

#include <bit>

#include "benchmarks/startup/job.h"
#include "gloo/common/logging.h"
#include "tests/guest/scene.h"
#include "tests/support/sanitizer.h"
#include "tests/support/shared_counter.h"

namespace regloo::test {
namespace {

constexpr const char* kTooMany = "the sanitizer would multiply the memory of so many processes";

void limitDescriptors(rlim_t most) {
  const rlimit limit{most, most};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
}

void expectLogarithmicUseOfTheStore(const std::vector<startup::Figures>& ranks) {
  for (const startup::Figures& rank : ranks) {
    EXPECT_LE(rank.storeOperations, 4 * std::bit_width(ranks.size()));
  }
}

using Scale = WiringTest;

TEST_P(Scale, HundredsOfRanksNeedFewDescriptorsAndStoreOperations) {
  REGLOO_SKIP_IF_SANITIZED(kTooMany);
  const TempDirectory store;
  onProcesses(1, [&](int) {
    ::closefrom(STDERR_FILENO + 1);  // One that was inherited would enlarge the ranks' tables.
    limitDescriptors(256);
    ::setenv("REGLOO_TRANSPORT", GetParam() == Wiring::Shm ? "shm" : "tcp", 1);
    // One count for each algorithm that so many ranks use.
    const auto ranks = startup::run<startup::FullCountingStore>({256, store.path(), {1, 16384}});
    for (const startup::Figures& rank : ranks) {
      EXPECT_LE(rank.descriptorTable, 64);
    }
    expectLogarithmicUseOfTheStore(ranks);
  });
}

TEST(UsersStore, SeesFewOperationsFromEachRank) {
  REGLOO_SKIP_IF_SANITIZED(kTooMany);
  const TempDirectory store;
  expectLogarithmicUseOfTheStore(startup::run<startup::CountingStore>({64, store.path(), {1}}));
}

TEST_P(Scale, UnderALowLimitCallsAdaptOrAreRefusedOnEveryRank) {
  REGLOO_SKIP_IF_SANITIZED(kTooMany);
  constexpr int kRanks = 45;
  constexpr size_t kBlock = 1024;
  const TempDirectory store;
  onProcesses(kRanks, [&](int rank) {
    if (rank % 2 == 0) {
      limitDescriptors(48);
    }
    const Context context = connectThrough(store.path(), rank, kRanks, GetParam());
    const std::vector<int> input(kRanks * kBlock, rank);
    std::vector<int> output(input.size());
    const std::vector<size_t> counts(kRanks, kBlock);
    for (const std::string& error : {
             errorOf<gloo::EnforceNotMet>(
                 [&] { context->alltoallv(input.data(), counts, output.data(), counts); }),
             errorOf<gloo::EnforceNotMet>(
                 [&] { context->gatherv(input.data(), kBlock, output.data(), counts, 0); }),
         }) {
      for (const char* part : {"needs at least 52", "is about 48", "`ulimit -n 128`"}) {
        EXPECT_EQ(countOf(part, error), 1) << error;
      }
    }
    context->alltoall(input.data(), output.data(), kBlock);
    for (int source = 0; source < kRanks; source++) {
      EXPECT_EQ(output[source * kBlock], source);
    }
    context->barrier();
  });
}

// The limit would hold the links, but the application has taken what it allows.
TEST(Descriptors, ARankThatCannotAcceptFailsTheCallsThatNeedIt) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizer cannot check a virtual call without a descriptor");
  constexpr int kRanks = 16;
  constexpr int kRoot = 3;
  const SharedCounter exhausted;
  const SharedCounter finished;
  runProcesses(kRanks, Wiring::Tcp, [&](const Context& context) {
    context->setTimeout(kPatience / 2);
    if (context->rank == kRoot) {
      limitDescriptors(100);
      while (::dup(STDERR_FILENO) >= 0) {
      }
      exhausted.add();
    }
    exhausted.await(1);
    const std::string error = errorOf<gloo::IoException>([&] {
      std::array<int, kRanks> output{};
      context->gatherv(&context->rank, 1, output.data(), std::vector<size_t>(kRanks, 1), kRoot);
      context->barrier();
    });
    for (const char* part : {"the limit is 100", "ulimit -n"}) {
      EXPECT_GT(countOf(part, error), 0) << error;
    }
    EXPECT_EQ(countOf("Timed out", error), 0) << error;
    finished.add();
    finished.await(kRanks);  // Nobody learns of the failure from an exit.
  });
}

REGLOO_ON_WIRINGS(Scale, Wiring::Shm, Wiring::Tcp);

}  // namespace
}  // namespace regloo::test
