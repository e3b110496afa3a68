#include "kernels/fold.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "kernels/instruction_set.h"
#include "tests/kernels/reference.h"

namespace regloo {
namespace {

using gloo::DataType;
using gloo::Op;
using Elements = std::vector<uint64_t>;

constexpr std::array kHalves{DataType::Float16, DataType::BFloat16};
constexpr std::array kFloats{DataType::Float16, DataType::BFloat16, DataType::Float32,
                             DataType::Float64};

class Folds : public testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    if (GetParam().kernels == nullptr) {
      GTEST_SKIP() << "this CPU lacks " << GetParam().name;
    }
  }

  /// Reduces the ranks' inputs in steps that each add `fanIn` to a partial result, `piece` elements
  /// at a time. All memory is misaligned.
  static Elements reduce(Arithmetic arithmetic, const std::vector<Elements>& inputs, int fanIn,
                         size_t piece = 1000) {
    const size_t unit = sizeOf(arithmetic.type);
    const size_t wideUnit = arithmetic.wide ? gloo::detail::wideSizeOf(arithmetic.type) : unit;
    const size_t count = inputs[0].size();
    const int ranks = arithmetic.ranks = static_cast<int>(inputs.size());
    std::vector<char> memory(1 + count * (ranks * unit + wideUnit));
    const auto inputAt = [&](int rank, size_t index) {
      return &memory[1 + (rank * count + index) * unit];
    };
    for (int rank = 0; rank < ranks; rank++) {
      for (size_t index = 0; index < count; index++) {
        std::memcpy(inputAt(rank, index), &inputs[rank][index], unit);
      }
    }
    const TypeKernels& kernels = (*GetParam().kernels)[static_cast<size_t>(arithmetic.type)];
    for (size_t index = 0; index < count; index += piece) {
      char* const partial = inputAt(ranks, 0) + index * wideUnit;
      for (int done = 1; done < ranks;) {
        std::vector<FoldSource> sources{done == 1 ? FoldSource{inputAt(0, index)}
                                                  : FoldSource{partial, done}};
        for (const int end = std::min(done + fanIn, ranks); done < end; done++) {
          sources.push_back({inputAt(done, index)});
        }
        kernels.fold[static_cast<size_t>(arithmetic.op)](
            arithmetic, done == ranks ? FoldResult{inputAt(0, index)} : FoldResult{partial, done},
            sources.data(), sources.size(), std::min(piece, count - index));
      }
    }
    Elements results(count);
    for (size_t index = 0; index < count; index++) {
      std::memcpy(&results[index], inputAt(0, index), unit);
    }
    return results;
  }

  template <typename Draw>
  static std::vector<Elements> inputsOf(int ranks, size_t count, Draw draw) {
    std::vector<Elements> inputs(ranks, Elements(count));
    for (size_t index = 0; index < count; index++) {
      for (Elements& input : inputs) {
        input[index] = draw(index);
      }
    }
    return inputs;
  }

  template <typename Reduce>
  static Elements byColumn(const std::vector<Elements>& inputs, Reduce reduce) {
    Elements results;
    for (size_t index = 0; index < inputs[0].size(); index++) {
      Elements column;
      for (const Elements& input : inputs) {
        column.push_back(input[index]);
      }
      results.push_back(reduce(column));
    }
    return results;
  }

  std::vector<Elements> awkwardInputs(DataType type, int ranks) {
    return inputsOf(ranks, 1003, [&](size_t) { return reference::randomElement(type, random_); });
  }

  uint64_t below(uint64_t limit) { return random_() % limit; }

 private:
  std::mt19937_64 random_{1};
};

TEST_P(Folds, AverageIntegersExactly) {
  for (auto type = DataType::Int8; type <= DataType::UInt64;
       type = DataType(static_cast<int>(type) + 1)) {
    for (const auto& [ranks, fanIn] : {std::pair{2, 1}, {7, 1}, {7, 6}, {300, 16}}) {
      const auto inputs = awkwardInputs(type, ranks);
      EXPECT_EQ(reduce({.type = type, .op = Op::Avg, .wide = true}, inputs, fanIn),
                byColumn(inputs,
                         [&](const Elements& column) { return reference::average(type, column); }))
          << toString(type) << " over " << ranks;
    }
  }
}

TEST_P(Folds, AccumulateHalvesInFloat32) {
  for (const DataType type : kHalves) {
    for (const Op op : {Op::Sum, Op::Product}) {
      const auto inputs = awkwardInputs(type, 4);
      const Elements expected = byColumn(inputs, [&](const Elements& column) {
        uint64_t total = reference::encode(DataType::Float32, op == Op::Sum ? -0.0 : 1);
        for (const uint64_t element : column) {
          const uint64_t next =
              reference::encode(DataType::Float32, reference::decode(type, element));
          total = reference::reduce(DataType::Float32, op, total, next);
        }
        return reference::encode(type, reference::decode(DataType::Float32, total));
      });
      EXPECT_EQ(reduce({type, op}, inputs, 3), expected) << toString(type) << toString(op);
      EXPECT_EQ(reduce({.type = type, .op = op, .wide = true}, inputs, 1), expected);
    }
  }
}

TEST_P(Folds, GiveAnOrdinaryAverageTheBitsOfTheSumDivided) {
  for (const DataType type : kFloats) {
    for (const int ranks : {3, 7, 12}) {
      const auto inputs = inputsOf(ranks, 1003, [&](size_t) {
        return reference::encode(type, static_cast<double>(below(100'000)) / 999 + 1);
      });
      const Elements expected = byColumn(inputs, [&](const Elements& column) {
        uint64_t sum = column[0];
        for (int rank = 1; rank + 1 < ranks; rank++) {
          sum = reference::reduce(type, Op::Sum, sum, column[rank]);
        }
        const double total = reference::decode(type, sum) + reference::decode(type, column.back());
        const DataType last = sizeOf(type) == 2 ? DataType::Float32 : type;
        return reference::encode(type,
                                 reference::decode(last, reference::encode(last, total)) / ranks);
      });
      EXPECT_EQ(reduce({type, Op::Avg}, inputs, 1), expected)
          << toString(type) << " over " << ranks;
    }
  }
}

TEST_P(Folds, KeepTheValueOfEqualSubnormalOrHugeInputs) {
  for (const DataType type : kFloats) {
    const uint64_t infinity = reference::encode(type, INFINITY);
    const uint64_t binade = infinity & -infinity;
    Elements values{1, binade - 1, infinity - 1, infinity};
    while (values.size() < 200) {
      values.push_back(values.size() < 100 ? below(binade) : infinity - below(4 * binade));
    }
    for (const auto& [ranks, fanIn] : {std::pair{3, 2}, {16, 15}, {41, 1}, {41, 6}}) {
      EXPECT_EQ(reduce({type, Op::Avg}, std::vector(ranks, values), fanIn), values)
          << toString(type) << " over " << ranks;
    }
  }
}

// Every binade is tried, since the form of a partial sum changes with its magnitude.
TEST_P(Folds, AverageAccuratelyAtEveryMagnitude) {
  constexpr int kRanks = 7;
  for (const DataType type : kFloats) {
    const uint64_t infinity = reference::encode(type, INFINITY);
    const uint64_t binade = infinity & -infinity;
    const size_t binades = infinity / binade - 1;
    const auto inputs = inputsOf(kRanks, std::max<size_t>(binades, 4000), [&](size_t index) {
      const uint64_t sign = below(5) == 0 ? infinity + binade : 0;
      return sign + index % binades * binade + below(2 * binade);
    });
    const Elements exact =
        byColumn(inputs, [&](const Elements& column) { return reference::average(type, column); });
    for (const int fanIn : {1, 2, 6}) {
      const Elements results = reduce({type, Op::Avg}, inputs, fanIn);
      for (size_t index = 0; index < results.size(); index++) {
        const uint64_t top = (index % binades + 2) * binade - 1;
        const double unit = reference::decode(type, top) - reference::decode(type, top - 1);
        ASSERT_NEAR(reference::decode(type, results[index]), reference::decode(type, exact[index]),
                    3 * unit)
            << toString(type) << " at " << index;
      }
    }
  }
}

// A whole block of ordinary values takes a quicker way than a single element does.
TEST_P(Folds, AverageAnElementAlikeWhateverItsNeighbours) {
  for (const DataType type : kFloats) {
    const uint64_t infinity = reference::encode(type, INFINITY);
    const uint64_t binade = infinity & -infinity;
    const auto runs = inputsOf(7, 128 * std::min<size_t>(infinity / binade, 256),
                               [&](size_t index) { return index / 128 * binade + below(binade); });
    for (const auto& inputs : {runs, awkwardInputs(type, 7)}) {
      EXPECT_EQ(reduce({type, Op::Avg}, inputs, 2), reduce({type, Op::Avg}, inputs, 2, 1))
          << toString(type);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(InstructionSets, Folds, testing::ValuesIn(instructionSets()),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace regloo
