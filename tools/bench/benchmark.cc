#include "tools/bench/benchmark.h"

#include <algorithm>
#include <stdexcept>

#include "common/text.h"
#include "gloo/common/string.h"
#include "tools/names.h"

namespace regloo::tools {

namespace {

using gloo::CollectiveKind;
using gloo::DataType;
using gloo::Op;

template <typename... Parts>
void require(bool condition, const Parts&... message) {
  if (!condition) {
    throw std::invalid_argument(gloo::MakeString(message...));
  }
}

std::vector<const Benchmark*> benchmarksOf(Dialect dialect) {
  std::vector<const Benchmark*> all;
  const auto add = [&all](std::span<const Benchmark> benchmarks) {
    for (const Benchmark& benchmark : benchmarks) {
      all.push_back(&benchmark);
    }
  };
  if (dialect == Dialect::Native) {
    add(nativeBenchmarks());
  } else {
    add(glooBenchmarks());
    add(cudaBenchmarks());
  }
  return all;
}

bool isCudaName(const std::string& name) {
  return name.starts_with("cuda_");
}

const Benchmark* find(Dialect dialect, const std::string& name) {
  for (const Benchmark* benchmark : benchmarksOf(dialect)) {
    if (name == benchmark->name) {
      return benchmark;
    }
  }
  return nullptr;
}

// Gloo's allgather_v is not our allgatherv, so a name that is exact but for its case comes first.
std::string spellingOf(const std::string& typed) {
  std::string name = lowerCase(typed);
  if (find(Dialect::Native, name) == nullptr && find(Dialect::Gloo, name) == nullptr) {
    for (const Dialect dialect : {Dialect::Native, Dialect::Gloo}) {
      for (const Benchmark* benchmark : benchmarksOf(dialect)) {
        if (sameName(name == "bcast" ? "broadcast" : name, benchmark->name)) {
          return benchmark->name;
        }
      }
    }
  }
  return name;
}

void checkAlgorithm(const Benchmark& benchmark, gloo::AlgorithmKind algorithm) {
  if (algorithm == gloo::AlgorithmKind::Auto) {
    return;
  }
  require(benchmark.collective.has_value(), "--algorithm: ", benchmark.name, " has no algorithms");
  const auto allowed = gloo::algorithmsFor(*benchmark.collective);
  std::string names = "auto";
  for (const gloo::AlgorithmKind kind : allowed) {
    names.append(", ").append(gloo::toString(kind));
  }
  require(std::find(allowed.begin(), allowed.end(), algorithm) != allowed.end(),
          "--algorithm: ", benchmark.name, " has no ", gloo::toString(algorithm), "; it has ",
          names);
}

void checkCompression(const Benchmark& benchmark, const BenchSettings& settings) {
  require(benchmark.collective && !benchmark.has(Benchmark::kNoData),
          "--compression: ", benchmark.name, " has none; try allreduce or broadcast");
  require(settings.type >= DataType::Float16, "--compression needs a floating-point --dtype, not ",
          gloo::toString(settings.type));
  require(settings.op == Op::Sum || settings.op == Op::Avg,
          "--compression takes --op sum or avg, not ", gloo::toString(settings.op));
  require(!gloo::detail::isLossy(*settings.compression) ||
              (benchmark.has(Benchmark::kReduces) && settings.type != DataType::Float64),
          "--compression ", gloo::toString(*settings.compression),
          " is for reductions of float32, float16 and bfloat16");
}

void checkNative(const Benchmark& benchmark, const BenchSettings& settings) {
  if (settings.compression) {
    checkCompression(benchmark, settings);
  }
  checkAlgorithm(benchmark, settings.algorithm);
  const bool bitwise =
      settings.op == Op::BitAnd || settings.op == Op::BitOr || settings.op == Op::BitXor;
  require(!bitwise || settings.type < DataType::Float16, "--op ", gloo::toString(settings.op),
          " needs an integer or bool --dtype, not ", gloo::toString(settings.type));
  require(settings.op != Op::Avg || settings.type != DataType::Bool,
          "--op avg needs a numeric --dtype, not bool");
  require(!settings.inPlace ||
              (benchmark.collective && benchmark.collective != CollectiveKind::Alltoall &&
               benchmark.collective != CollectiveKind::Alltoallv),
          "--in-place: ", benchmark.name, " needs separate buffers");
}

void checkGloo(const Benchmark& benchmark, const BenchSettings& settings) {
  require(settings.type == DataType::Float32 || settings.type == DataType::Float16,
          "--dtype: Gloo's ", benchmark.name, " takes float32 or float16, not ",
          gloo::toString(settings.type));
  require(settings.op == Op::Sum && settings.algorithm == gloo::AlgorithmKind::Auto &&
              !settings.inPlace,
          "Gloo's ", benchmark.name, " takes no --op, --algorithm or --in-place");
  require(!settings.compression, "Gloo's ", benchmark.name, " takes no --compression");
}

std::vector<size_t> glooSweep() {
  constexpr size_t kLastDecade = 1'000'000;
  std::vector<size_t> counts;
  for (size_t decade = 100; decade <= kLastDecade; decade *= 10) {
    counts.insert(counts.end(), {decade, 2 * decade, 5 * decade});
  }
  return counts;
}

}  // namespace

std::string benchmarkNames(Dialect dialect) {
  std::vector<const char*> names;
  for (const Benchmark* benchmark : benchmarksOf(dialect)) {
    names.push_back(benchmark->name);
  }
  return gloo::MakeString(names, ", ");
}

const Benchmark& chooseBenchmark(BenchSettings& settings) {
  settings.name = spellingOf(settings.name);
  require(!cudaBenchmarks().empty() || !(settings.onGpu() || isCudaName(settings.name)),
          settings.onGpu() ? "--device cuda" : settings.name, ": CUDA is not in this build");
  const Benchmark* native = find(Dialect::Native, settings.name);
  const Benchmark* fromGloo = find(Dialect::Gloo, settings.name);
  if (fromGloo != nullptr &&
      (native == nullptr || (settings.dialect == Dialect::Gloo && !settings.onGpu()))) {
    const Memory memory = isCudaName(settings.name) ? Memory::Cuda : Memory::Host;
    require(settings.memory.value_or(memory) == memory, "--device: Gloo's ", settings.name,
            " takes only ", memory == Memory::Cuda ? "cuda" : "cpu");
    settings.memory = memory;
    settings.dialect = Dialect::Gloo;
    checkGloo(*fromGloo, settings);
    return *fromGloo;
  }
  require(native != nullptr, "there is no benchmark '", settings.name, "'. There are ",
          benchmarkNames(Dialect::Native), "; and under Gloo's names, ",
          benchmarkNames(Dialect::Gloo));
  checkNative(*native, settings);
  require(settings.inputs == 1, "--inputs: ", native->name,
          " takes one buffer; Gloo's new_allreduce_ring and its classes take several");
  return *native;
}

void checkRanks(const Benchmark& benchmark, const BenchSettings& settings, int ranks) {
  require(settings.root < ranks, "--root: there is no rank ", settings.root, " among ", ranks);
  require(!benchmark.has(Benchmark::kTwoRanks) || ranks == 2, benchmark.name,
          " needs exactly 2 ranks, not ", ranks);
  require(!benchmark.has(Benchmark::kNeedsPeer) || ranks > 1, benchmark.name,
          " needs more than 1 rank");
  require(!countsToMeasure(benchmark, settings, ranks).empty(), "no size from --min-bytes to ",
          "--max-bytes holds a whole element; ", benchmark.name, " needs at least ",
          bytesOf(benchmark, settings, ranks, 1), " bytes here");
}

std::vector<size_t> countsToMeasure(const Benchmark& benchmark, const BenchSettings& settings,
                                    int ranks) {
  if (benchmark.has(Benchmark::kNoData)) {
    return {0};
  }
  if (settings.elements) {
    return {*settings.elements};
  }
  if (!settings.sizes && settings.dialect == Dialect::Gloo) {
    return glooSweep();
  }
  const SizeRange range = settings.sizes.value_or(SizeRange());
  std::vector<size_t> counts;
  for (size_t bytes = range.first; bytes <= range.last;
       bytes = std::max<size_t>(1, bytes * range.factor)) {
    const size_t count = bytes / bytesOf(benchmark, settings, ranks, 1);
    if (count > 0 || bytes == 0) {
      counts.push_back(count);
    }
  }
  return counts;
}

size_t bytesOf(const Benchmark& benchmark, const BenchSettings& settings, int ranks, size_t count) {
  return count * gloo::sizeOf(settings.type) *
         (benchmark.has(Benchmark::kBlockPerRank) ? ranks : 1);
}

double busFactor(const Benchmark& benchmark, int ranks) {
  const double remoteShare = static_cast<double>(ranks - 1) / ranks;
  if (benchmark.collective == CollectiveKind::Allreduce) {
    return 2 * remoteShare;
  }
  const bool inBlocks = benchmark.has(Benchmark::kBlockPerRank) ||
                        benchmark.collective == CollectiveKind::ReduceScatter;
  return inBlocks ? remoteShare : 1;
}

}  // namespace regloo::tools
