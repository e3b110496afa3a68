#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gloo/call.h"
#include "tools/bench/settings.h"
#include "tools/bench/workload.h"

namespace regloo::tools {

struct Benchmark {
  enum Trait : unsigned {
    kReduces = 1U << 0,
    kBlockPerRank = 1U << 1,  ///< The largest buffer holds `count` elements for each rank.
    kNoData = 1U << 2,
    kManyInputs = 1U << 3,
    kNeedsPeer = 1U << 4,
    kTwoRanks = 1U << 5,
  };

  const char* name;
  /// The collective whose results and bus bandwidth it has, if any.
  std::optional<gloo::CollectiveKind> collective;
  unsigned traits;
  /// Allocates the buffers, says what they hold, and returns what to time.
  Operation (*prepare)(Workload&, const Benchmark&);

  bool has(Trait trait) const { return (traits & trait) != 0; }
};

/// Through `Context`.
std::span<const Benchmark> nativeBenchmarks();
/// Through Gloo's functions, classes and buffers, under the names of its `benchmark` program.
std::span<const Benchmark> glooBenchmarks();
/// Through Gloo's CUDA classes, under the names of its `benchmark_cuda`. None without CUDA.
std::span<const Benchmark> cudaBenchmarks();

/// The names of a dialect's benchmarks, with commas between them.
std::string benchmarkNames(Dialect dialect);

/// Finds the benchmark, in the dialect of the settings if both have the name. A name that only
/// Gloo has selects that dialect. Throws `std::invalid_argument` if the settings do not suit it.
const Benchmark& chooseBenchmark(BenchSettings& settings);

/// Throws `std::invalid_argument` if it cannot run on that many ranks.
void checkRanks(const Benchmark& benchmark, const BenchSettings& settings, int ranks);

/// The element counts to measure, in order.
std::vector<size_t> countsToMeasure(const Benchmark& benchmark, const BenchSettings& settings,
                                    int ranks);

/// The size of a call with that count, as nccl-tests defines it.
size_t bytesOf(const Benchmark& benchmark, const BenchSettings& settings, int ranks, size_t count);

/// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
double busFactor(const Benchmark& benchmark, int ranks);

}  // namespace regloo::tools
