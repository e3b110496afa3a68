#include "tools/bench/bench.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>
#include <set>
#include <vector>

#include "gloo/common/string.h"
#include "tools/bench/measure.h"
#include "tools/bench/report.h"
#include "tools/run/system.h"

namespace regloo::tools {

namespace {

namespace fs = std::filesystem;

// As in "shm" or "shm+tcp".
std::string linksOf(gloo::Context& context) {
  std::set<std::string> links;
  for (int rank = 0; rank < context.size; rank++) {
    if (rank != context.rank) {
      links.insert(context.linkTo(rank));
    }
  }
  return links.empty() ? "none" : gloo::MakeString(std::vector(links.begin(), links.end()), "+");
}

void writeFile(const std::string& path, const std::string& contents) {
  if (!(std::ofstream(path) << contents << std::flush)) {
    throwSystemError("write " + path);
  }
}

}  // namespace

void checkWritable(const std::string& path) {
  const fs::path file = fs::absolute(path);
  errno = EISDIR;
  if (fs::is_directory(file) ||
      access((fs::exists(file) ? file : file.parent_path()).c_str(), W_OK) != 0) {
    throwSystemError("write " + path);
  }
}

int runSweep(const Benchmark& benchmark, const BenchSettings& settings,
             const std::shared_ptr<gloo::Context>& world, std::ostream& out) {
  checkRanks(benchmark, settings, world->size);
  const bool writesJson = world->rank == 0 && !settings.jsonPath.empty();
  if (writesJson) {
    checkWritable(settings.jsonPath);
  }
  std::vector<std::shared_ptr<gloo::Context>> contexts{world};
  for (int thread = 1; thread < settings.threads; thread++) {
    contexts.push_back(world->split(/*color=*/0, /*key=*/world->rank));
  }
  std::optional<Report> report;
  if (world->rank == 0) {
    report.emplace(benchmark, settings, world->size, linksOf(*world), out);
  }

  uint64_t wrongElements = 0;
  for (const size_t count : countsToMeasure(benchmark, settings, world->size)) {
    const Row row = measure(benchmark, settings, contexts, count);
    wrongElements += row.wrongElements;
    if (report) {
      report->add(row);
    }
  }

  if (writesJson) {
    writeFile(settings.jsonPath, report->json());
  }
  if (report && wrongElements > 0) {
    std::cerr << "regloo: " << benchmark.name << " gave " << wrongElements << " wrong elements\n";
  }
  world->barrier();  // A launcher would stop rank 0 as soon as another rank failed.
  return wrongElements == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace regloo::tools
