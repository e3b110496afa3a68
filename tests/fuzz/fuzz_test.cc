// Runs each target on its seeds and on a fixed series of mutations, in any build.

#include <gtest/gtest.h>

#include <new>
#include <random>

#include "tests/fuzz/targets.h"

// No input is near this size, so an allocation that is comes from a length that nobody checked.
void* operator new(size_t size) {
  regloo::fuzz::require(size <= size_t{16} << 20, "every allocation is of a checked size");
  void* const memory = std::malloc(std::max<size_t>(size, 1));
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(std::max<size_t>(size, 1));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}

namespace regloo::fuzz {
namespace {

constexpr int kMutants = 3000;

class Mutator {
 public:
  explicit Mutator(Inputs seeds) : seeds_(std::move(seeds)) {}

  std::string next() {
    std::string input = anySeed();
    for (size_t changes = 1 + below(3); changes > 0 && !input.empty(); changes--) {
      change(input, below(input.size()));
    }
    return input;
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }
  const std::string& anySeed() { return seeds_[below(seeds_.size())]; }

  void change(std::string& input, size_t at) {
    switch (below(8)) {
      case 0: input.resize(at); break;
      case 1: input.erase(at, 1 + below(40)); break;
      case 2: input.insert(at, input.substr(below(input.size()), 40)); break;
      case 3: input.replace(at, 4, 4, '\xff'); break;
      case 4: input.replace(at, input.size(), anySeed()); break;
      case 5: input[at] = static_cast<char>(below(16)); break;
      default: input[at] = static_cast<char>(input[at] ^ 1 << below(8)); break;
    }
  }

  Inputs seeds_;
  std::mt19937_64 random_;
};

// The copy ends where the input does, as a string's storage need not.
bool run(const Target& target, const std::string& input) {
  const std::vector<char> copy(input.begin(), input.end());
  return target.run({copy.data(), copy.size()});
}

using Fuzz = testing::TestWithParam<const Target*>;

TEST_P(Fuzz, AcceptsItsSeedsAndSurvivesMutants) {
  const Target& target = *GetParam();
  const Inputs seeds = target.seeds();
  for (size_t index = 0; index < seeds.size(); index++) {
    EXPECT_TRUE(run(target, seeds[index])) << "seed " << index;
  }
  for (const std::string& input : target.regressions()) {
    run(target, input);
  }
  Mutator mutator(seeds);
  int accepted = 0;
  for (int count = 0; count < kMutants; count++) {
    accepted += run(target, mutator.next()) ? 1 : 0;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kMutants);
}

INSTANTIATE_TEST_SUITE_P(, Fuzz, testing::ValuesIn(kTargets),
                         [](const auto& info) { return std::string(info.param->name); });

}  // namespace
}  // namespace regloo::fuzz
