#pragma once

#include <string>

#include "tests/chaos/record.h"

namespace regloo::chaos {

/// A rank that is still there after this long has hung, and is ended by SIGALRM.
constexpr std::chrono::seconds kHangTime = 15 * kTimeout;

/// The kernel sends it, so it interrupts whatever the process is doing.
void signalSelfAt(int signal, Clock::time_point when);

/// Acts one rank's part in a process of its own. The ranks meet in `directory`.
void play(const Scenario& scenario, int rank, const std::string& directory, Record& record);

}  // namespace regloo::chaos
