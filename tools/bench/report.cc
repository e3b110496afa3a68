#include "tools/bench/report.h"

#include <iomanip>
#include <nlohmann/json.hpp>
#include <utility>

#include "gloo/common/string.h"

namespace regloo::tools {

namespace {

using gloo::MakeString;

constexpr double kMicro = 1e6;
constexpr double kGiga = 1e9;
constexpr double kGibi = 1 << 30;

std::string fixed(double value, int decimals) {
  return MakeString(std::fixed, std::setprecision(decimals), value);
}

double rate(size_t bytes, double seconds) {
  return seconds > 0 ? static_cast<double>(bytes) / seconds : 0;
}

double algorithmGigabytesPerSecond(const Row& row) {
  return rate(row.bytes * row.messages, row.p50Seconds) / kGiga;
}

}  // namespace

Report::Report(const Benchmark& benchmark, const BenchSettings& settings, int ranks,
               std::string link, std::ostream& out)
    : benchmark_(benchmark), settings_(settings), ranks_(ranks), link_(std::move(link)), out_(out) {
  out_ << "# " << benchmark.name << ": " << ranks << (ranks == 1 ? " rank" : " ranks");
  if (!benchmark.has(Benchmark::kNoData)) {
    out_ << ", " << gloo::toString(settings.type);
  }
  if (benchmark.has(Benchmark::kReduces)) {
    out_ << " " << gloo::toString(settings.op);
  }
  out_ << (settings.onGpu() ? ", cuda" : "") << (settings.inPlace ? ", in place" : "");
  if (settings.compression) {
    out_ << ", gradients, compression " << gloo::toString(*settings.compression);
  }
  if (settings.inputs > 1 && benchmark.has(Benchmark::kManyInputs)) {
    out_ << ", " << settings.inputs << " inputs";
  }
  if (settings.threads > 1) {
    out_ << ", " << settings.threads << " threads";
  }
  out_ << (settings.dialect == Dialect::Gloo ? ", link " + link_ : "") << "\n";
  print(Row(), &Cell::heading);
}

void Report::add(const Row& row) {
  rows_.push_back(row);
  print(row, &Cell::text);
}

std::vector<Report::Cell> Report::cells(const Row& row) const {
  const bool gloo = settings_.dialect == Dialect::Gloo;
  const auto time = [&](const std::string& name, double seconds) -> Cell {
    if (settings_.nanoseconds) {
      return {name + " (ns)", 12, fixed(seconds * kGiga, 0)};
    }
    return {name + " (us)", 11, fixed(seconds * kMicro, gloo ? 0 : 2)};
  };
  if (gloo) {
    // Gloo's size is that of one block, and its gigabyte is binary.
    const size_t bytes = row.count * gloo::sizeOf(settings_.type);
    return {{"size (B)", 10, MakeString(bytes)},
            {"elements", 10, MakeString(row.count)},
            time("min", row.minSeconds),
            time("p50", row.p50Seconds),
            time("p99", row.p99Seconds),
            time("max", row.maxSeconds),
            {"bandwidth (GB/s)", 18, fixed(rate(bytes * row.messages, row.meanSeconds) / kGibi, 3)},
            {"iterations", 12, MakeString(row.calls)}};
  }
  const double bandwidth = algorithmGigabytesPerSecond(row);
  std::vector<Cell> cells{{"size (B)", 10, MakeString(row.bytes)},
                          {"algorithm", 19, row.algorithm.empty() ? "-" : row.algorithm},
                          {"link", 7, link_},
                          time("p50", row.p50Seconds),
                          time("p99", row.p99Seconds),
                          {"algbw (GB/s)", 13, fixed(bandwidth, 3)},
                          {"busbw (GB/s)", 13, fixed(bandwidth * busFactor(benchmark_, ranks_), 3)},
                          {"wrong", 6, MakeString(row.wrongElements)}};
  if (settings_.compression) {
    cells.insert(
        cells.end() - 1,
        {"error", 9, MakeString(std::scientific, std::setprecision(1), row.relativeError)});
  }
  return cells;
}

void Report::print(const Row& row, std::string Cell::*part) const {
  for (const Cell& cell : cells(row)) {
    out_ << " " << std::setw(cell.width) << cell.*part;
  }
  out_ << '\n' << std::flush;
}

std::string Report::json() const {
  using Json = nlohmann::ordered_json;
  Json rows = Json::array();
  for (const Row& row : rows_) {
    const double bandwidth = algorithmGigabytesPerSecond(row);
    rows.push_back({{"bytes", row.bytes},
                    {"count", row.count},
                    {"algorithm", row.algorithm.empty() ? Json() : Json(row.algorithm)},
                    {"link", link_},
                    {"calls", row.calls},
                    {"min_us", row.minSeconds * kMicro},
                    {"p50_us", row.p50Seconds * kMicro},
                    {"p99_us", row.p99Seconds * kMicro},
                    {"max_us", row.maxSeconds * kMicro},
                    {"mean_us", row.meanSeconds * kMicro},
                    {"algbw_gb_s", bandwidth},
                    {"busbw_gb_s", bandwidth * busFactor(benchmark_, ranks_)},
                    {"error", row.relativeError},
                    {"wrong", row.wrongElements}});
  }
  const Json document = {
      {"benchmark", benchmark_.name},
      {"ranks", ranks_},
      {"allocate", settings_.sharedBuffers},
      {"compression",
       settings_.compression ? Json(gloo::toString(*settings_.compression)) : Json()},
      {"device", settings_.onGpu() ? "cuda" : "cpu"},
      {"dtype", gloo::toString(settings_.type)},
      {"op", benchmark_.has(Benchmark::kReduces) ? Json(gloo::toString(settings_.op)) : Json()},
      {"in_place", settings_.inPlace},
      {"inputs", benchmark_.has(Benchmark::kManyInputs) ? settings_.inputs : 1},
      {"threads", settings_.threads},
      {"rows", rows}};
  return document.dump(2) + "\n";
}

}  // namespace regloo::tools
