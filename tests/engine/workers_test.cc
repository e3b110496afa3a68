// Large transfers on several threads. The machine is taken to have the cores for them.

#include "kernels/workers.h"

#include <filesystem>
#include <fstream>
#include <numeric>

#include "tests/support/environment.h"
#include "tests/support/random_calls.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

constexpr int kPlentyOfCores = 8;
constexpr size_t kLargeCount = 3'000'017;

int countWorkers() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name == "regloo-worker" ? 1 : 0;
  }
  return count;
}

void runWithCores(int cores, int size, Wiring wiring, const RankBody& body) {
  Workers::assumeCores(cores);
  runProcesses(size, wiring, body);
  Workers::assumeCores(0);
}

// Their sums depend on the order of the terms.
std::vector<float> termsOf(int rank) {
  std::mt19937 random(rank);
  std::normal_distribution<float> normal;
  std::vector<float> terms(kLargeCount);
  std::ranges::generate(terms, [&] { return normal(random); });
  return terms;
}

TEST(Workers, DoEachPartOnceAndPassOnAnException) {
  const Workers::Lease lease;
  Workers::noteCores(kPlentyOfCores);
  std::vector<int> visits(kLargeCount);
  for (int round = 0; round < 20; round++) {
    Workers::forEachRun(visits.size(), sizeof(int), [&](size_t first, size_t count) {
      std::for_each_n(&visits[first], count, [](int& visit) { visit++; });
    });
  }
  EXPECT_EQ(std::ranges::count(visits, 20), kLargeCount);
  EXPECT_THROW(Workers::forEach(9, [](size_t part) { GLOO_ENFORCE_NE(part, 5U); }),
               gloo::EnforceNotMet);
}

TEST(Workers, EndWithTheLastEngine) {
  {
    const Workers::Lease lease;
    Workers::noteCores(kPlentyOfCores);
    Workers::forEach(2, [](size_t /*part*/) {});
    EXPECT_EQ(Workers::width(), 4);
  }
  EXPECT_EQ(Workers::width(), 1);
}

using WorkersOn = WiringTest;

TEST_P(WorkersOn, StartOnlyForALargeCallWithCoresToSpare) {
  const auto expectWorkers = [](int cores, int expected) {
    runWithCores(cores, 2, GetParam(), [&](const Context& context) {
      std::vector<float> data(kLargeCount);
      std::vector<float> all(2 * kLargeCount);
      context->allreduce(data.data(), 8192);
      EXPECT_EQ(countWorkers(), 0);
      context->allgather(data.data(), all.data(), data.size());
      EXPECT_EQ(countWorkers(), expected);
    });
  };
  expectWorkers(kPlentyOfCores, 3);
  expectWorkers(3, 0);
  const ScopedEnvironment cap(Environment{{"REGLOO_THREADS", "2"}});
  expectWorkers(kPlentyOfCores, 1);
}

TEST_P(WorkersOn, GiveTheBitsOfOneThread) {
  runWithCores(kPlentyOfCores, 3, GetParam(), [](const Context& context) {
    const std::vector<float> terms = termsOf(context->rank);
    const auto shared = context->allocate<float>(kLargeCount);
    const auto sums = [&] {
      std::vector<float> plain(kLargeCount);
      for (int round = 0; round < repeats(GetParam(), 4); round++) {  // A link needs some to widen.
        context->allreduce(terms.data(), plain.data(), kLargeCount);
        std::ranges::copy(terms, shared.begin());
        context->allreduce(shared.data(), kLargeCount, gloo::Op::Avg);
      }
      plain.insert(plain.end(), shared.begin(), shared.end());
      return plain;
    };
    const std::vector<float> together = sums();
    EXPECT_EQ(countWorkers(), 3);
    Workers::assumeCores(1);
    Workers::noteCores(1);
    EXPECT_TRUE(sums() == together);
  });
}

TEST_P(WorkersOn, MatchTheReference) {
  runWithCores(kPlentyOfCores, 2, GetParam(), [](const Context& context) {
    std::mt19937_64 seeds(GTEST_FLAG_GET(random_seed));
    tryEveryAlgorithm(*context, seeds, {kSanitized ? 150'000U : 600'000U, 1});
  });
}

REGLOO_ON_WIRINGS(WorkersOn, Wiring::Shm, Wiring::Tcp);

}  // namespace
}  // namespace regloo::test
