// Shows what jobs too large to start here would cost. The arguments are numbers of ranks.

#include <chrono>
#include <cstdio>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "algorithms/segment_view.h"
#include "benchmarks/scale/start_up.h"

namespace regloo::scale {
namespace {

using enum gloo::CollectiveKind;

constexpr int kRanksPerHost = 8;
constexpr int kLinkBudget = 192;  // That of `ulimit -n 1024`.
constexpr int kRealRanks = 32;
constexpr int kMostRanks = 1'000'000;
constexpr size_t kKiB = 1024;
constexpr size_t kMiB = kKiB * kKiB;
constexpr Cluster kCluster{.mostPieces = 2};

template <typename... Values>
std::string printed(const char* format, Values... values) {
  std::string text(std::snprintf(nullptr, 0, format, values...), '\0');
  std::snprintf(text.data(), text.size() + 1, format, values...);
  return text;
}

std::string inBytes(size_t bytes) {
  const auto in = [&](size_t unit) {
    return static_cast<double>(bytes) / static_cast<double>(unit);
  };
  if (bytes < kKiB) {
    return printed("%zu B", bytes);
  }
  return bytes < 1000 * kKiB ? printed("%.3g KiB", in(kKiB)) : printed("%.3g MiB", in(kMiB));
}

std::string inSeconds(double seconds) {
  if (seconds < 0.999e-3) {
    return printed("%.3g us", seconds * 1e6);
  }
  return seconds < 0.999 ? printed("%.3g ms", seconds * 1e3) : printed("%.3g s", seconds);
}

gloo::Call callOf(gloo::CollectiveKind collective, size_t bytes) {
  gloo::Call call;
  call.collective = collective;
  call.setElementType<float>();
  call.count = bytes / sizeof(float);
  return call;
}

std::string nameOf(gloo::CollectiveKind collective, size_t bytes) {
  const std::string name(toString(collective));
  return bytes == 0 ? name
                    : name + ", " + inBytes(bytes) + (hasBlocks(collective) ? " a rank" : "");
}

/// Tables with a column for each job.
class Report {
 public:
  explicit Report(const std::vector<int>& sizes) {
    for (const int size : sizes) {
      std::vector<int> hostOfRank(size);
      for (int rank = 0; rank < size; rank++) {
        hostOfRank[rank] = rank / kRanksPerHost;
      }
      jobs_.emplace_back(std::move(hostOfRank), true, false, kLinkBudget);
    }
  }

  void showStartUp() const {
    const double operations = countStoreOperations(kRealRanks);
    std::vector<RosterCost> rosters;
    rosters.reserve(jobs_.size());
    for (const Topology& job : jobs_) {
      rosters.push_back(measureRoster(job));
    }
    const auto rosterOf = [&](const Topology& job) { return rosters[&job - jobs_.data()]; };

    heading("Start-up");
    row(printed("Store operations: extrapolated from %.1f a rank among %d", operations, kRealRanks),
        [&](const Topology& job) { return printed("%.0f", operations * job.size()); });
    row("Other ranks that read one key, at most",
        [](const Topology& job) { return std::to_string(mostChildren(job.size())); });
    row("Table of records",
        [&](const Topology& job) { return inBytes(rosterOf(job).recordBytes * job.size()); });
    row("Gathering and spreading it: simulated", [&](const Topology& job) {
      return inSeconds(simulateMeeting(rosterOf(job).recordBytes, job, kCluster).seconds);
    });
    row("Decoding it: measured",
        [&](const Topology& job) { return inSeconds(rosterOf(job).seconds); });
    row("Memory of a context, a rank: measured",
        [&](const Topology& job) { return inBytes(rosterOf(job).heapBytes); });
  }

  void showCalls() const {
    heading("Simulated: time, most connections of a rank");
    showCall(Barrier, 0);
    showCall(Allreduce, 8);
    showCall(Allreduce, kMiB);
    showCall(Allreduce, 32 * kMiB);
    showCall(Broadcast, 8);
    showCall(Broadcast, 16 * kMiB);
    showCall(Reduce, 16 * kMiB);
  }

  void showSchedules() const {
    heading("Rank 0's schedules: steps in a call, time to build them, memory, connections");
    showSchedule(Allreduce, 256 * kMiB);
    showSchedule(Gather, 8);
    showSchedule(Gather, 64 * kKiB);
    showSchedule(Alltoall, 8);
    showSchedule(Alltoall, 64 * kKiB);
    showSchedule(Allgather, 8);
    showSchedule(Allgather, kKiB);
    showSchedule(Allgather, 64 * kKiB);
    showSchedule(ReduceScatter, 64 * kKiB);
  }

 private:
  template <typename Cell>
  void row(const std::string& name, Cell cell) const {
    std::printf("| %s |", name.c_str());
    for (const Topology& job : jobs_) {
      std::printf(" %s |", cell(job).c_str());
      std::fflush(stdout);
    }
    std::printf("\n");
  }

  void heading(const std::string& title) const {
    std::printf("\n");
    row(title, [](const Topology& job) { return printed("%d ranks", job.size()); });
    row("---", [](const Topology& /*job*/) { return std::string("--:"); });
  }

  void showCall(gloo::CollectiveKind collective, size_t bytes) const {
    row(nameOf(collective, bytes), [&](const Topology& job) {
      const Prediction prediction = simulate(callOf(collective, bytes), job, kCluster);
      std::string cell = inSeconds(prediction.seconds);
      if (bytes >= kMiB) {
        const double hosts = job.hostCount();
        const double crossings = collective == Allreduce ? 2 * (hosts - 1) / hosts : 1;
        cell += printed(" (%.1f GB/s)",
                        crossings * static_cast<double>(bytes) / prediction.seconds / 1e9);
      }
      return cell + printed(", %zu", prediction.peers);
    });
  }

  void showSchedule(gloo::CollectiveKind collective, size_t bytes) const {
    row(nameOf(collective, bytes), [&](const Topology& job) {
      const gloo::Call call = callOf(collective, bytes);
      const Plan plan = makePlan(call, job);
      const size_t before = heapBytes();
      const auto start = std::chrono::steady_clock::now();
      Schedule schedule;
      buildSchedule(call, job, plan, 0, 0, schedule);
      size_t steps = schedule.stepCount();
      for (size_t segment = 1; segment < plan.segments; segment++) {
        buildSchedule(call, job, plan, 0, segment, schedule);
        steps += schedule.stepCount();
      }
      const std::chrono::duration<double> building = std::chrono::steady_clock::now() - start;
      const size_t memory = heapBytes() - before;
      std::set<size_t> peers;
      for (const Operand operand : schedule.operands()) {
        if (operand.isPeer()) {
          peers.insert(operand.index);
        }
      }
      return printed("%zu, %s, %s, %zu", steps, inSeconds(building.count()).c_str(),
                     inBytes(memory).c_str(), peers.size());
    });
  }

  std::vector<Topology> jobs_;
};

int parseSize(const char* word) {
  char* end = nullptr;
  const long size = std::strtol(word, &end, 10);
  if (*end != '\0' || size <= kRanksPerHost || size > kMostRanks) {
    throw std::invalid_argument(printed("'%s' is not a number of ranks from %d to %d", word,
                                        kRanksPerHost + 1, kMostRanks));
  }
  return static_cast<int>(size);
}

void run(std::span<char*> arguments) {
  std::vector<int> sizes;
  for (const char* word : arguments) {
    sizes.push_back(parseSize(word));
  }
  const Report report(sizes.empty() ? std::vector{1'000, 10'000, 100'000} : sizes);
  std::printf(
      "SIMULATED: none of these jobs is run. Each host has %d ranks and one link of %.0f Gbit/s,\n"
      "and a message between hosts takes %s. GB/s is the bus bandwidth of a host.\n",
      kRanksPerHost, kCluster.uplinkRate * 8 / 1e9,
      inSeconds(kCluster.networkLatency + 2 * kCluster.networkOverhead).c_str());
  report.showStartUp();
  report.showSchedules();
  report.showCalls();
}

}  // namespace
}  // namespace regloo::scale

int main(int argc, char** argv) try {
  regloo::scale::run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
