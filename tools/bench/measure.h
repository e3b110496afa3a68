#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gloo/context.h"
#include "tools/bench/benchmark.h"
#include "tools/bench/settings.h"

namespace regloo::tools {

/// One size's result, the same on every rank. A call's time is that of its slowest rank.
struct Row {
  size_t count = 0;
  size_t bytes = 0;
  std::string algorithm;
  size_t calls = 0;     ///< Timed ones, over all threads.
  size_t messages = 1;  ///< Payloads in flight during one call's time, over all threads.
  double minSeconds = 0;
  double p50Seconds = 0;
  double p99Seconds = 0;
  double maxSeconds = 0;
  double meanSeconds = 0;
  uint64_t wrongElements = 0;  ///< Over all ranks and calls, warm-up included.
  double relativeError = 0;    ///< Of sums of gradients, on the worst rank.
};

/// Times and verifies one size, with a thread for each context. It is collective.
Row measure(const Benchmark& benchmark, const BenchSettings& settings,
            const std::vector<std::shared_ptr<gloo::Context>>& contexts, size_t count);

}  // namespace regloo::tools
