#include "tools/bench/measure.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <numeric>

namespace regloo::tools {

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::chrono::milliseconds kNativeTime{100};
constexpr std::chrono::milliseconds kGlooTime{2000};
constexpr size_t kMaxTimedCalls = 1'000'000;
constexpr uint64_t kRoundsBetweenThreads = 509;

// One thread's calls.
struct Worker {
  Worker(const Benchmark& benchmark, const BenchSettings& settings,
         const std::shared_ptr<gloo::Context>& context, size_t count, size_t thread)
      : workload(context, settings, count, thread * kRoundsBetweenThreads),
        operation(benchmark.prepare(workload, benchmark)) {}

  void run(size_t calls) {
    for (size_t call = 0; call < calls; call++) {
      workload.startRound();
      // The barriers keep one rank's writing and checking out of another's time.
      workload.context->barrier();
      const auto start = Clock::now();
      operation.call();
      const Seconds time = Clock::now() - start;
      workload.context->barrier();
      seconds.push_back(time.count());
      wrongElements += workload.verify();
    }
  }

  Workload workload;
  Operation operation;
  std::vector<double> seconds;
  uint64_t wrongElements = 0;
};

void runAll(std::deque<Worker>& workers, size_t calls) {
  std::vector<std::future<void>> others;
  for (auto worker = workers.begin() + 1; worker != workers.end(); ++worker) {
    others.push_back(std::async(std::launch::async, &Worker::run, &*worker, calls));
  }
  workers.front().run(calls);
  for (std::future<void>& other : others) {
    other.get();
  }
}

// Goes in growing batches, after each of which the ranks agree on how long they have run.
void runFor(std::deque<Worker>& workers, Seconds time, gloo::Context& context) {
  const auto start = Clock::now();
  double elapsed = 0;
  size_t done = 0;
  do {
    const auto calls = static_cast<double>(done);
    const double fitting =
        done == 0 ? 1 : std::min(calls * (time.count() / elapsed - 1), 4 * calls);
    const size_t batch = std::clamp<size_t>(static_cast<size_t>(fitting), 1, kMaxTimedCalls - done);
    runAll(workers, batch);
    done += batch;
    elapsed = Seconds(Clock::now() - start).count();
    context.allreduce(&elapsed, 1, gloo::Op::Max);
  } while (elapsed < time.count() && done < kMaxTimedCalls);
}

// By nearest rank.
double percentile(const std::vector<double>& sorted, size_t percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

}  // namespace

Row measure(const Benchmark& benchmark, const BenchSettings& settings,
            const std::vector<std::shared_ptr<gloo::Context>>& contexts, size_t count) {
  gloo::Context& context = *contexts.front();
  std::deque<Worker> workers;
  for (const auto& threadContext : contexts) {
    workers.emplace_back(benchmark, settings, threadContext, count, workers.size());
  }

  runAll(workers, settings.warmupCalls);
  if (settings.calls) {
    runAll(workers, *settings.calls);
  } else {
    const auto usual = settings.dialect == Dialect::Gloo ? kGlooTime : kNativeTime;
    runFor(workers, settings.time.value_or(usual), context);
  }

  Row row;
  std::vector<double> seconds;
  for (const Worker& worker : workers) {
    seconds.insert(seconds.end(), worker.seconds.begin() + settings.warmupCalls,
                   worker.seconds.end());
    row.wrongElements += worker.wrongElements;
    row.relativeError = std::max(row.relativeError, worker.workload.relativeError());
  }
  context.allreduce(&row.relativeError, 1, gloo::Op::Max);
  // A rank's own errors must count even if the allreduce is what is broken.
  const uint64_t ownWrongElements = row.wrongElements;
  context.allreduce(&row.wrongElements, 1);
  row.wrongElements = std::max(row.wrongElements, ownWrongElements);
  context.allreduce(seconds.data(), seconds.size(), gloo::Op::Max);
  std::sort(seconds.begin(), seconds.end());

  row.count = count;
  row.bytes = bytesOf(benchmark, settings, context.size, count);
  row.algorithm = workers.front().operation.algorithm;
  row.calls = seconds.size();
  row.messages = workers.front().operation.messages * workers.size();
  row.minSeconds = seconds.front();
  row.p50Seconds = percentile(seconds, 50);
  row.p99Seconds = percentile(seconds, 99);
  row.maxSeconds = seconds.back();
  row.meanSeconds =
      std::accumulate(seconds.begin(), seconds.end(), 0.0) / static_cast<double>(row.calls);
  return row;
}

}  // namespace regloo::tools
