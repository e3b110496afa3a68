#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "gloo/stats.h"

GLOO_NAMESPACE_BEGIN

/// What `regloo status` shows of one rank.
struct RankStatus {
  struct Call {
    std::string text;
    std::chrono::milliseconds waited;
    std::vector<int> awaited;  ///< By their ranks in the job, even for a call on a part of it.
  };

  int rank = 0;
  std::string host;
  std::string silence;  ///< Why it has not answered. The fields below hold only if it has.
  int pid = 0;
  std::string failure;      ///< The first that it knows of.
  std::vector<Call> calls;  ///< In flight on its device, the oldest first. It may not be all.
  regloo_api::Stats stats;
  std::vector<double> bytesPerSecond;  ///< Just now, both ways, for each of `stats.peers`.
};

struct JobStatus {
  int pid = 0;  ///< Of one of its ranks on this host.
  std::string command;
  std::vector<RankStatus> ranks;
};

/// Finds this user's jobs on this host, and asks all their ranks. It takes under 2 s.
GLOO_API std::vector<JobStatus> surveyJobs();

GLOO_NAMESPACE_END
