#pragma once

#include <optional>
#include <string>

#include "tests/chaos/record.h"

namespace regloo::chaos {

/// Of a trial's ranks, the one whose outcome is latest in this list decides.
enum class Outcome : uint8_t {
  Skipped,
  Right,   ///< Every call gave the right result.
  Named,   ///< Every error names a culprit as its cause, and nobody else.
  Shrank,  ///< Likewise, and then the right ranks went on, with the right results.
  /// Some error names a rank that had itself given up on the group, after a failure in another.
  KnockOn,
  Failed,
};
constexpr int kOutcomes = static_cast<int>(Outcome::Failed) + 1;

const char* toString(Outcome outcome);

struct Verdict {
  Outcome outcome = Outcome::Skipped;
  Fault fault = Fault::None;
  bool inStartUp = false;  ///< Some survivor failed to connect.
  /// To each survivor's first error: from a kill after start-up, and else from its call's deadline.
  std::array<std::optional<Clock::duration>, kMostRanks> delays;
};

/// Adds a line to `objections` for each thing that should not have happened.
Verdict judge(const Scenario& scenario, const Record& record, std::string& objections);

/// Every rank's errors and status, a line each.
std::string transcript(const Scenario& scenario, const Record& record);

}  // namespace regloo::chaos
