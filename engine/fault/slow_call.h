#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "common/deadline.h"
#include "engine/base/wording.h"
#include "engine/net/roster.h"
#include "gloo/common/logging.h"

namespace regloo {

/// How long a call with this timeout may wait before it is logged.
inline std::chrono::milliseconds usualWait(std::chrono::milliseconds timeout) {
  constexpr std::chrono::milliseconds kLeast = std::chrono::seconds(2);
  constexpr std::chrono::milliseconds kMost = std::chrono::seconds(20);
  return timeout == gloo::kNoTimeout ? kMost : std::clamp(timeout / 4, kLeast, kMost);
}

inline void logSlowCall(const std::string& what, const Roster& roster, Clock::duration waited,
                        const std::vector<int>& awaited) {
  GLOO_WARN(
      what, " on ", roster.ownName(), " has waited ", waited / std::chrono::seconds(1), " s for ",
      awaited.empty() ? "its CUDA stream"
                      : listRanks(awaited, [&](int rank) { return roster.nameOf(rank); }),
      ", in a group of ", roster.size(), " ranks. `regloo status` shows what all ranks are doing.");
}

}  // namespace regloo
