#include "tools/bench/pattern.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <vector>

#include "gloo/math.h"
#include "gloo/types.h"

namespace regloo::tools {
namespace {

using gloo::DataType;

constexpr size_t kCount = 30000;  // Several tiles.

template <typename T>
std::vector<T> take(const Series& series, uint64_t round = 0) {
  std::vector<T> values(kCount);
  series.write(reinterpret_cast<std::byte*>(values.data()), kCount, round);
  return values;
}

template <typename T>
size_t mismatches(const std::vector<T>& values, const Series& series, uint64_t round = 0) {
  size_t found = 0;
  series.compare(reinterpret_cast<const std::byte*>(values.data()), values.size(), round,
                 [&found](size_t /*index*/, const std::byte* /*expected*/) { found++; });
  return found;
}

TEST(Pattern, DependsOnSourcePositionAndRound) {
  const Payloads payloads(DataType::Int32);
  const auto values = take<int32_t>(payloads.of(0));
  EXPECT_EQ(mismatches(values, payloads.of(0)), 0);
  EXPECT_EQ(mismatches(values, payloads.of(1)), kCount);
  EXPECT_EQ(mismatches(values, payloads.of(0), /*round=*/1), kCount);
  for (const size_t shift : {1, 1024, 8191, 8192}) {
    EXPECT_EQ(mismatches(values, payloads.of(0).from(shift)), kCount) << shift;
  }
}

TEST(Pattern, APartMatchesTheWhole) {
  const Series series = Payloads(DataType::Int16).of(3);
  const auto whole = take<int16_t>(series, 7);
  EXPECT_EQ(mismatches(std::vector(whole.begin() + 9000, whole.end()), series.from(9000), 7), 0);
}

template <typename T>
void expectExactSums(int contributors) {
  const Operands operands(gloo::dataTypeOf<T>(), gloo::Op::Sum, contributors);
  std::vector<T> total(kCount);
  for (int contributor = contributors - 1; contributor >= 0; contributor--) {
    gloo::sum<T>(total.data(), take<T>(operands.of(contributor)).data(), kCount);
  }
  EXPECT_EQ(mismatches(total, operands.reduced()), 0);
  EXPECT_GT(std::set(total.begin(), total.end()).size(), 16);
}

TEST(Pattern, SumsStayExactAndVariedInNarrowTypes) {
  for (const int contributors : {2, 7, 300}) {
    SCOPED_TRACE(contributors);
    expectExactSums<int8_t>(contributors);
    expectExactSums<gloo::bfloat16>(contributors);
    expectExactSums<gloo::float16>(contributors);
  }
}

}  // namespace
}  // namespace regloo::tools
