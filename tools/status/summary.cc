#include "tools/status/summary.h"

#include <algorithm>
#include <set>

namespace regloo::tools::status {
namespace {

using namespace std::chrono_literals;

// Ranks answer at different moments, so a shorter wait says nothing.
constexpr auto kLeastWait = 200ms;
constexpr auto kLeastLead = 20ms;

gloo::regloo_api::Stats::Calls collectivesOf(const gloo::RankStatus& rank) {
  gloo::regloo_api::Stats::Calls total{};
  for (const auto& calls : rank.stats.calls) {
    if (calls.name != "send" && calls.name != "recv") {
      total.calls += calls.calls;
      total.waited += calls.waited;
    }
  }
  return total;
}

bool isWaiting(const gloo::RankStatus& rank) {
  return !rank.calls.empty() && rank.calls.front().waited >= kLeastWait;
}

std::vector<int> findAwaited(const std::vector<gloo::RankStatus>& ranks) {
  std::set<int> named;
  uint64_t furthest = 0;
  for (const gloo::RankStatus& rank : ranks) {
    for (const auto& call : rank.calls) {
      if (call.waited >= kLeastWait) {
        named.insert(call.awaited.begin(), call.awaited.end());
        furthest = std::max(furthest, collectivesOf(rank).calls);
      }
    }
  }
  std::vector<int> awaited;
  for (const gloo::RankStatus& rank : ranks) {
    if (!isWaiting(rank) && (named.contains(rank.rank) || collectivesOf(rank).calls < furthest)) {
      awaited.push_back(rank.rank);
    }
  }
  // If all of them wait too, they wait for each other.
  return awaited.empty() ? std::vector(named.begin(), named.end()) : awaited;
}

std::optional<int> findUsuallyLast(const std::vector<gloo::RankStatus>& ranks) {
  std::vector<std::pair<std::chrono::nanoseconds, int>> waits;
  for (const gloo::RankStatus& rank : ranks) {
    if (rank.silence.empty()) {
      // The present call is not yet a habit.
      const auto present = rank.calls.empty() ? 0ms : rank.calls.front().waited;
      waits.emplace_back(std::max(collectivesOf(rank).waited - present, 0ns), rank.rank);
    }
  }
  std::ranges::sort(waits);
  if (waits.size() < 2 || waits[1].first < 2 * waits[0].first + kLeastLead) {
    return std::nullopt;
  }
  return waits[0].second;
}

}  // namespace

Summary::Summary(const gloo::JobStatus& job)
    : awaited(findAwaited(job.ranks)), usuallyLast(findUsuallyLast(job.ranks)) {
  for (const gloo::RankStatus& rank : job.ranks) {
    if (!rank.silence.empty()) {
      silent.push_back(rank.rank);
    }
  }
}

}  // namespace regloo::tools::status
