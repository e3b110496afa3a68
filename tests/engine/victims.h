#pragma once

#include <gmock/gmock.h>

#include <csignal>
#include <fstream>
#include <set>

#include "tests/engine/devices.h"
#include "tests/support/shared_counter.h"

// For tests in which ranks die or stop.
namespace regloo::test {

inline testing::Matcher<std::string> blamesTheDeathOf(int rank) {
  return testing::ContainsRegex(gloo::MakeString("rank ", rank, " \\([^)]*\\) cannot be reached"));
}

inline void awaitStop(pid_t process) {
  eventually("the process has stopped", [&] {
    std::string status;
    std::getline(std::ifstream(gloo::MakeString("/proc/", process, "/stat")), status);
    return status.find(") T ") != std::string::npos;
  });
}

/// Ranks are processes. All must succeed but the victims, which are killed if they are still there.
inline void runWithVictims(int size, const std::set<int>& victims, Wiring wiring,
                           const RankBody& body) {
  SCOPED_TRACE(gloo::MakeString("rank ", *victims.begin(), " of ", size, " is a victim"));
  const TempDirectory directory;
  const SharedCounter connected;
  Processes ranks(size, [&](int rank) {
    std::signal(SIGPIPE, SIG_DFL);
    const Context context = connectThrough(directory.path(), rank, size, wiring);
    connected.add();
    connected.await(size);
    body(context);
  });
  for (int rank = 0; rank < size; rank++) {
    if (!victims.contains(rank)) {
      EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
    }
  }
  for (const int victim : victims) {
    ranks.signal(victim, SIGKILL);
    EXPECT_EQ(ranks.wait(victim), 128 + SIGKILL);
  }
}

}  // namespace regloo::test
