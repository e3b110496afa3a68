#pragma once

#include <memory>
#include <ostream>
#include <string>

#include "gloo/context.h"
#include "tools/bench/benchmark.h"
#include "tools/bench/settings.h"

namespace regloo::tools {

/// Throws if `path` cannot be written. It leaves the file as it was.
void checkWritable(const std::string& path);

/// Runs this rank's part of the sweep; rank 0 reports to `out`. Returns the exit status, which on
/// every rank is a failure if any element was wrong.
int runSweep(const Benchmark& benchmark, const BenchSettings& settings,
             const std::shared_ptr<gloo::Context>& world, std::ostream& out);

}  // namespace regloo::tools
