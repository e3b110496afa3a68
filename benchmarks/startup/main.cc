// Usage: startup LABEL ROUNDS RANKS...
// Prints a row of a Markdown table for each number of ranks, from the round with the median time.

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "../../tests/support/temp_directory.h"
#include "job.h"

namespace {

using startup::Figures;

struct Row {
  double milliseconds = 0;
  double meanOperations = 0;
  size_t mostOperations = 0;
  size_t mostDescriptors = 0;
  double privateMebibytes = 0;
  double sharedMebibytes = 0;
};

Row measure(int size) {
  const regloo::test::TempDirectory store;
  const auto sharedBefore = static_cast<double>(startup::machineSharedKibibytes());
  const auto ranks = startup::run<startup::FullCountingStore>({size, store.path(), {1024}});
  Row row;
  auto start = startup::Clock::time_point::max();
  auto end = startup::Clock::time_point::min();
  for (const Figures& rank : ranks) {
    start = std::min(start, rank.start);
    end = std::max(end, rank.end);
    row.meanOperations += static_cast<double>(rank.storeOperations) / size;
    row.mostOperations = std::max(row.mostOperations, rank.storeOperations);
    row.mostDescriptors = std::max(row.mostDescriptors, rank.descriptors);
    row.privateMebibytes += static_cast<double>(rank.privateKibibytes) / 1024 / size;
  }
  row.milliseconds = std::chrono::duration<double, std::milli>(end - start).count();
  const auto sharedAfter = static_cast<double>(ranks[0].machineSharedKibibytes);
  row.sharedMebibytes = std::max(sharedAfter - sharedBefore, 0.0) / 1024 / size;
  return row;
}

void report(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3 || std::stoi(arguments[1]) < 1) {
    throw std::invalid_argument("the arguments are LABEL ROUNDS RANKS...");
  }
  for (size_t index = 2; index < arguments.size(); index++) {
    const int size = std::stoi(arguments[index]);
    std::vector<Row> rows(std::stoi(arguments[1]));
    std::generate(rows.begin(), rows.end(), [size] { return measure(size); });
    std::sort(rows.begin(), rows.end(),
              [](const Row& a, const Row& b) { return a.milliseconds < b.milliseconds; });
    const Row& row = rows[rows.size() / 2];
    std::printf("| %s | %d | %.0f (%.0f to %.0f) | %.1f (%zu) | %zu | %.2f | %.2f |\n",
                arguments[0].c_str(), size, row.milliseconds, rows.front().milliseconds,
                rows.back().milliseconds, row.meanOperations, row.mostOperations,
                row.mostDescriptors, row.privateMebibytes, row.sharedMebibytes);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  report({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
