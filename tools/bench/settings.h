#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

#include "gloo/call.h"
#include "gloo/data_type.h"
#include "gloo/short_names.h"

namespace regloo::tools {

/// Whose names, default sizes and table a run uses: ours, or those of Gloo's `benchmark` program.
enum class Dialect { Native, Gloo };

enum class Memory { Host, Cuda };

/// Sizes in bytes: `first`, `first * factor`, and so on up to `last`.
struct SizeRange {
  size_t first = 8;
  size_t last = size_t{128} << 20;
  size_t factor = 2;
};

/// All that the flags of `regloo bench` say, in either dialect.
struct BenchSettings {
  bool onGpu() const { return memory == Memory::Cuda; }

  std::string name = "allreduce";
  Dialect dialect = Dialect::Native;

  // With neither of these, the dialect's own sweep.
  std::optional<SizeRange> sizes;
  std::optional<size_t> elements;

  std::optional<Memory> memory;  ///< Or as the benchmark has it.
  gloo::DataType type = gloo::DataType::Float32;
  gloo::Op op = gloo::Op::Sum;
  gloo::AlgorithmKind algorithm = gloo::AlgorithmKind::Auto;
  /// If it is given, the data is like gradients, and the table has the error of their sums.
  std::optional<gloo::Compression> compression;
  double zeroRows = 0;  ///< Their share of those gradients.
  int root = 0;
  bool inPlace = false;
  bool sharedBuffers = false;
  int base = 2;
  int inputs = 1;
  int threads = 1;
  int destinations = 1;
  int messages = 10000;

  int warmupCalls = 5;
  std::optional<int> calls;                       ///< For each size, instead of `time`.
  std::optional<std::chrono::milliseconds> time;  ///< For each size.

  std::string jsonPath;
  bool nanoseconds = false;
  bool showAllErrors = false;

  // What is unset here comes from the launcher.
  int rank = -1;
  int ranks = -1;
  std::string store;
  std::string sharedPath;
  std::string redisHost;
  int redisPort = 6379;
  std::string prefix;
  std::string transport;
  std::string interface;
  std::string nics;
  int nicPort = 0;
  int gidIndex = 0;
  std::string tlsKey;
  std::string tlsCertificate;
  std::string tlsCaFile;
  std::string tlsCaPath;
  std::optional<std::chrono::milliseconds> timeout;
};

}  // namespace regloo::tools
