#include "tests/support/arithmetic_cases.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "tests/kernels/reference.h"

namespace regloo::test {
namespace {

using gloo::DataType;
using gloo::Op;
using enum gloo::CollectiveKind;
using Elements = std::vector<uint64_t>;

constexpr std::array kHalves{DataType::Float16, DataType::BFloat16};
constexpr std::array kFloats{DataType::Float16, DataType::BFloat16, DataType::Float32,
                             DataType::Float64};
constexpr size_t kColumns = 67;  // A prime, so that each meets every lane and every block.

/// What the ranks have at one position, and what that reduces to.
struct Column {
  Elements inputs;
  uint64_t expected;
  double tolerance = 0;
};

/// Columns that repeat through the buffers.
struct Table {
  DataType type;
  Op op;
  std::vector<Column> columns{};

  std::vector<char> inputOf(int rank, size_t count) const {
    const size_t unit = sizeOf(type);
    std::vector<char> bytes(count * unit);
    for (size_t index = 0; index < count; index++) {
      std::memcpy(&bytes[index * unit], &columns[index % columns.size()].inputs[rank], unit);
    }
    return bytes;
  }

  testing::AssertionResult holds(const char* output, size_t first, size_t count) const {
    const size_t unit = sizeOf(type);
    for (size_t index = 0; index < count; index++) {
      const Column& column = columns[(first + index) % columns.size()];
      uint64_t actual = 0;
      std::memcpy(&actual, output + index * unit, unit);
      const bool near = column.tolerance > 0 &&
                        std::abs(reference::decode(type, actual) -
                                 reference::decode(type, column.expected)) <= column.tolerance;
      if (actual != column.expected && !near) {
        return testing::AssertionFailure()
               << "element " << first + index << " is " << actual << ", not " << column.expected
               << ", from " << testing::PrintToString(column.inputs);
      }
    }
    return testing::AssertionSuccess();
  }
};

void tryCall(gloo::Context& context, const Table& table, gloo::Call call, bool inPlace,
             const Trials& trials) {
  const size_t unit = call.elementSize;
  const size_t each = trials.bytes / unit / context.size + 1;
  std::vector<size_t> counts(context.size, each);
  if (call.collective == ReduceScatterv) {
    counts.front() = 0;
    counts.back() += each + 3;
  }
  const bool scatters = call.collective == ReduceScatter || call.collective == ReduceScatterv;
  const size_t total = std::accumulate(counts.begin(), counts.end(), size_t{0});
  const size_t first =
      scatters ? std::accumulate(counts.begin(), counts.begin() + context.rank, size_t{0}) : 0;
  const size_t outputAt = (inPlace ? first : total) * unit;

  std::vector<char> memory = table.inputOf(context.rank, total);
  memory.resize(memory.size() * (inPlace ? 1 : 2));
  const std::unique_ptr<Elsewhere> elsewhere = trials.place ? trials.place(memory) : nullptr;
  char* const data = elsewhere ? elsewhere->data() : memory.data();
  call.input = data;
  call.output = data + outputAt;
  call.count = scatters ? each : total;
  call.counts = counts.data();
  call.stream = elsewhere ? elsewhere->stream() : gloo::DeviceStream();
  context.run(call);
  if (elsewhere) {
    memory = elsewhere->contents();
  }
  if (call.collective != Reduce || context.rank == call.root) {
    EXPECT_TRUE(
        table.holds(memory.data() + outputAt, first, scatters ? counts[context.rank] : total))
        << toString(call.collective) << " by " << toString(call.algorithm) << " of " << total << " "
        << toString(call.type) << " (" << toString(call.op) << ")" << (inPlace ? " in place" : "");
  }
}

void tryTable(gloo::Context& context, const Table& table, const Trials& trials) {
  int turn = static_cast<int>(table.type);
  for (const gloo::CollectiveKind collective : {Allreduce, Reduce, ReduceScatter, ReduceScatterv}) {
    std::vector<gloo::AlgorithmKind> algorithms;
    if (trials.everyAlgorithm) {
      algorithms = gloo::algorithmsFor(collective);
    }
    algorithms.push_back(gloo::AlgorithmKind::Auto);
    for (const gloo::AlgorithmKind algorithm : algorithms) {
      turn++;
      tryCall(context, table,
              {.collective = collective,
               .type = table.type,
               .elementSize = sizeOf(table.type),
               .root = turn % context.size,
               .op = table.op,
               .algorithm = algorithm,
               .radix = 3},
              /*inPlace=*/turn % 2 == 0, trials);
    }
  }
}

Elements randomElements(DataType type, size_t count, std::mt19937_64& random) {
  Elements elements(count);
  std::ranges::generate(elements, [&] { return reference::randomElement(type, random); });
  return elements;
}

Table integerAverages(DataType type, size_t size) {
  const uint64_t signBit = uint64_t{1} << (8 * sizeOf(type) - 1);
  Table table{type, Op::Avg};
  for (const uint64_t limit : {signBit - 1, signBit, 2 * signBit - 1}) {
    table.columns.push_back({Elements(size, limit), limit});
  }
  for (std::mt19937_64 random(size); table.columns.size() < kColumns;) {
    const Elements inputs = randomElements(type, size, random);
    table.columns.push_back({inputs, reference::average(type, inputs)});
  }
  return table;
}

Table floatAverages(DataType type, size_t size) {
  const uint64_t signBit = uint64_t{1} << (8 * sizeOf(type) - 1);
  const uint64_t infinity = reference::encode(type, INFINITY);
  const uint64_t leastNormal = signBit - infinity;
  Table table{type, Op::Avg};
  for (const uint64_t value : {infinity, infinity - 1, infinity - leastNormal * 4 / 3, uint64_t{0},
                               uint64_t{1}, leastNormal / 3, leastNormal - 1}) {
    table.columns.push_back({Elements(size, value), value});
    table.columns.push_back({Elements(size, signBit + value), signBit + value});
  }
  // Values within three binades of either limit, of one sign or of both. Each rounding may cost a
  // unit in the last place of the largest.
  for (std::mt19937_64 random(size); table.columns.size() < kColumns;) {
    const uint64_t least = random() % 2 == 0 ? 0 : infinity - 3 * leastNormal;
    const uint64_t signs = 1 + random() % 2;
    Elements inputs(size);
    std::ranges::generate(
        inputs, [&] { return least + random() % (3 * leastNormal) + random() % signs * signBit; });
    const uint64_t top = least + 3 * leastNormal - 1;
    const double unit = reference::decode(type, top) - reference::decode(type, top - 1);
    table.columns.push_back(
        {inputs, reference::average(type, inputs), unit * (1 + static_cast<double>(size) / 2)});
  }
  return table;
}

/// Values whose sums and products float32 holds exactly, and a half type does not.
Table halvesToRoundOnce(DataType type, Op op, size_t size) {
  const double large = type == DataType::Float16 ? 2048 : 256;
  Table table{type, op};
  for (std::mt19937_64 random(size); table.columns.size() < kColumns;) {
    const size_t column = table.columns.size();
    Elements inputs;
    double exact = op == Op::Product ? 1 : 0;
    for (size_t rank = 0; rank < size; rank++) {
      const double any = static_cast<double>(random() % 8001) / 4 - 1000;
      const double factor =
          (rank + column) % size < 4 ? static_cast<double>(33 + random() % 31) / 32 : -1;
      const double term = column >= size ? any : column == rank ? large : 1;
      inputs.push_back(reference::encode(type, op == Op::Product ? factor : term));
      const double value = reference::decode(type, inputs.back());
      exact = op == Op::Product ? exact * value : exact + value;
    }
    const double divisor = op == Op::Avg ? static_cast<double>(size) : 1;
    table.columns.push_back({inputs, reference::encode(type, exact / divisor)});
  }
  return table;
}

}  // namespace

void checkAverages(gloo::Context& context, const Trials& trials) {
  for (const DataType type :
       {DataType::Int8, DataType::UInt8, DataType::Int16, DataType::UInt16, DataType::Int32,
        DataType::UInt32, DataType::Int64, DataType::UInt64}) {
    tryTable(context, integerAverages(type, context.size), trials);
  }
  for (const DataType type : kFloats) {
    tryTable(context, floatAverages(type, context.size), trials);
  }
}

void checkHalvesRoundOnce(gloo::Context& context, Trials trials) {
  trials.everyAlgorithm = false;
  for (const DataType type : kHalves) {
    for (const Op op : {Op::Sum, Op::Product, Op::Avg}) {
      tryTable(context, halvesToRoundOnce(type, op, context.size), trials);
    }
  }
}

void checkMinAndMaxKeepNaN(gloo::Context& context, const Trials& trials) {
  for (const DataType type : kFloats) {
    const uint64_t nan = reference::encode(type, NAN);
    const uint64_t one = reference::encode(type, 1);
    std::vector<Column> columns{{Elements(context.size, one), one}};
    for (int holder = 0; holder < context.size; holder++) {
      columns.push_back({Elements(context.size, one), nan});
      columns.back().inputs[holder] = nan;
    }
    tryTable(context, {type, Op::Min, columns}, trials);
    tryTable(context, {type, Op::Max, columns}, trials);
  }
}

}  // namespace regloo::test
