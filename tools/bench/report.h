#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "tools/bench/benchmark.h"
#include "tools/bench/measure.h"
#include "tools/bench/settings.h"

namespace regloo::tools {

/// Prints the dialect's table a row at a time, and keeps the rows for JSON.
class Report {
 public:
  /// Prints the heading. `link` names the transports in use.
  Report(const Benchmark& benchmark, const BenchSettings& settings, int ranks, std::string link,
         std::ostream& out);

  void add(const Row& row);

  std::string json() const;

 private:
  struct Cell {
    std::string heading;
    int width;
    std::string text;
  };

  std::vector<Cell> cells(const Row& row) const;
  void print(const Row& row, std::string Cell::*part) const;

  const Benchmark& benchmark_;
  const BenchSettings& settings_;
  int ranks_;
  std::string link_;
  std::ostream& out_;
  std::vector<Row> rows_;
};

}  // namespace regloo::tools
