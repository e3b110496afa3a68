// Runs random collectives among real processes while ranks are killed, stopped, cut off and
// left without memory.

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <map>
#include <thread>

#include "tests/chaos/growing.h"
#include "tests/chaos/judge.h"
#include "tests/chaos/player.h"
#include "tests/support/hosts.h"
#include "tests/support/ranks.h"

namespace regloo::chaos {
namespace {

using namespace std::chrono_literals;
using test::Hosts;

constexpr const char* kUsage =
    "Usage: chaos [--trials N] [--seed S] [--jobs J] [--verbose]\n"
    "Runs the trials with seeds S to S + N - 1, J at a time. --verbose prints all their errors.\n";

struct Options {
  uint32_t trials = 32;
  uint32_t seed = 1;
  uint32_t jobs = 16;
  bool verbose = false;
};

std::optional<Options> parse(std::span<char*> words) {
  Options options;
  const std::map<std::string_view, uint32_t*> numbers{
      {"--trials", &options.trials}, {"--seed", &options.seed}, {"--jobs", &options.jobs}};
  for (size_t index = 0; index < words.size(); index++) {
    if (words[index] == std::string_view("--verbose")) {
      options.verbose = true;
      continue;
    }
    const auto flag = numbers.find(words[index]);
    if (flag == numbers.end() || ++index == words.size()) {
      return std::nullopt;
    }
    const std::string_view value = words[index];
    const auto [end, error] = std::from_chars(value.begin(), value.end(), *flag->second);
    if (error != std::errc() || end != value.end()) {
      return std::nullopt;
    }
  }
  options.jobs = std::min(options.jobs, options.trials);
  return options.jobs > 0 ? std::optional(options) : std::nullopt;
}

void partitionOnCue(const Scenario& scenario, const Hosts& hosts, Record& record) {
  const Deadline hung = Clock::now() + kHangTime;
  while (!record.cued && !record.ranks[scenario.victim].done && Clock::now() < hung) {
    std::this_thread::sleep_for(1ms);
  }
  std::this_thread::sleep_for(scenario.delay);
  const int host = scenario.hostOf[scenario.victim];
  scenario.fault == Fault::Reset ? hosts.isolateWithResets(host) : hosts.isolate(host);
  record.struck = Clock::now();
  if (scenario.fault == Fault::Outage) {
    std::this_thread::sleep_for(kOutage);
    hosts.rejoin(host);
  }
}

// It may have been stopped while it read or wrote the buffers of calls that have thrown since.
void resumeWhenOthersAreDone(const Scenario& scenario, const test::Processes& ranks,
                             Record& record) {
  const Deadline hung = Clock::now() + kHangTime;
  for (int rank = 0; rank < scenario.size; rank++) {
    while (!scenario.doomed(rank) && !record.ranks[rank].done && Clock::now() < hung) {
      std::this_thread::sleep_for(20ms);
    }
  }
  ranks.signal(scenario.victim, SIGCONT);
  std::this_thread::sleep_for(300ms);
  record.resumed = true;
}

void stage(const Scenario& scenario, const Hosts* hosts, Record& record) {
  const test::TempDirectory directory;
  test::Processes ranks(scenario.size, [&](int rank) {
    if (hosts != nullptr) {
      hosts->enter(scenario.hostOf[rank]);
    }
    play(scenario, rank, directory.path(), record);
  });
  if (scenario.cutsNetwork()) {
    partitionOnCue(scenario, *hosts, record);
  } else if (scenario.fault == Fault::Stop) {
    resumeWhenOthersAreDone(scenario, ranks, record);
  }
  for (int rank = 0; rank < scenario.size; rank++) {
    if (!scenario.doomed(rank)) {
      record.ranks[rank].status = ranks.wait(rank);
    }
  }
  if (scenario.doomed(scenario.victim)) {
    ranks.signal(scenario.victim, SIGKILL);
    record.ranks[scenario.victim].status = ranks.wait(scenario.victim);
  }
  if (scenario.cutsNetwork() && !scenario.harmless()) {
    hosts->rejoin(scenario.hostOf[scenario.victim]);
  }
}

void work(const Options& options, std::atomic<uint32_t>& next, std::span<Verdict> verdicts) {
  const bool mayHaveHosts = Hosts::permitted();
  // A child asks, as libfabric reads its settings only once.
  const bool hasLibfabric = test::Processes(1, [](int) {
                              ::_exit(whatIsMissingFor(test::Wiring::LibfabricTcp).empty() ? 0 : 1);
                            }).wait(0) == 0;
  std::optional<Hosts> hosts;
  for (uint32_t trial = next++; trial < options.trials; trial = next++) {
    const Scenario scenario(options.seed + trial);
    const bool needsHosts = scenario.network == Network::Hosts;
    if ((needsHosts && !mayHaveHosts) ||
        (scenario.network == Network::Libfabric && !hasLibfabric)) {
      verdicts[trial] = {Outcome::Skipped, scenario.fault, false, {}};
      continue;
    }
    if (needsHosts && !hosts) {
      hosts.emplace(kHosts);
    }
    const Shared<Record> record;
    std::string objections;
    if (scenario.fault == Fault::KillInGrow) {
      verdicts[trial] = tryGrowing(scenario, objections);
    } else {
      stage(scenario, needsHosts ? &*hosts : nullptr, record[0]);
      verdicts[trial] = judge(scenario, record[0], objections);
    }
    if (options.verbose || !objections.empty()) {
      std::printf("--trials 1 --seed %u: %s. %s\n%s%s", scenario.seed,
                  toString(verdicts[trial].outcome), scenario.describe().c_str(),
                  objections.c_str(), transcript(scenario, record[0]).c_str());
      std::fflush(stdout);
    }
  }
}

void printRow(std::span<const Verdict> verdicts, Fault fault, bool inStartUp) {
  std::array<int, kOutcomes> counts{};
  std::vector<double> delays;
  for (const Verdict& verdict : verdicts) {
    if (verdict.fault == fault && verdict.inStartUp == inStartUp) {
      counts[static_cast<size_t>(verdict.outcome)]++;
      for (const auto& delay : verdict.delays) {
        if (delay) {
          delays.push_back(std::chrono::duration<double, std::milli>(*delay).count());
        }
      }
    }
  }
  if (std::ranges::max(counts) == 0) {
    return;
  }
  std::printf("%-22s", gloo::MakeString(toString(fault), inStartUp ? " in start-up" : "").c_str());
  for (const int count : counts) {
    std::printf("%9d", count);
  }
  if (!delays.empty()) {
    std::ranges::sort(delays);
    std::printf("%9zu%9.1f%9.1f  from the %s", delays.size(), delays[delays.size() / 2],
                delays.back(), isPrompt(fault, inStartUp) ? "fault" : "deadline");
  }
  std::printf("\n");
}

void printSummary(std::span<const Verdict> verdicts) {
  std::printf("%-22s", "fault");
  for (int outcome = 0; outcome < kOutcomes; outcome++) {
    std::printf("%9s", toString(static_cast<Outcome>(outcome)));
  }
  std::printf("%9s%9s%9s  (ms to a survivor's error)\n", "errors", "median", "worst");
  for (int fault = 0; fault < kFaults; fault++) {
    printRow(verdicts, static_cast<Fault>(fault), false);
    printRow(verdicts, static_cast<Fault>(fault), true);
  }
  if (!Hosts::permitted()) {
    std::printf(
        "Trials on several hosts were skipped: they need the privilege to make namespaces.\n");
  }
}

int run(const Options& options) {
  const Clock::time_point began = Clock::now();
  const Shared<std::atomic<uint32_t>> next;
  const Shared<Verdict> verdicts(options.trials);
  const int jobs = static_cast<int>(options.jobs);
  test::Processes workers(jobs, [&](int) { work(options, next[0], verdicts); });
  int broken = 0;
  for (int job = 0; job < jobs; job++) {
    broken += workers.wait(job) != 0 ? 1 : 0;
  }
  printSummary(verdicts);
  const auto failed = std::ranges::count(verdicts, Outcome::Failed, &Verdict::outcome);
  std::printf("%td of %u trials failed, in %.0f s.\n", failed, options.trials,
              std::chrono::duration<double>(Clock::now() - began).count());
  if (broken > 0) {
    std::printf("%d jobs broke down, and lost their trials.\n", broken);
  }
  return failed == 0 && broken == 0 ? 0 : 1;
}

}  // namespace
}  // namespace regloo::chaos

int main(int count, char** words) try {
  const auto options = regloo::chaos::parse({words + 1, words + count});
  if (!options) {
    std::fputs(regloo::chaos::kUsage, stderr);
    return 2;
  }
  return regloo::chaos::run(*options);
} catch (const std::exception& error) {
  std::fprintf(stderr, "chaos: %s\n", error.what());
  return 1;
}
