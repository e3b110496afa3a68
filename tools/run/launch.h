#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace regloo::tools {

struct LaunchOptions {
  int ranks = 1;
  std::vector<std::string> command;
  /// Without labels the ranks write straight to the launcher's output.
  bool labels = true;
  /// Pins the ranks to the allowed processors in turn.
  bool bind = false;
  /// A rank that fails does not stop the others.
  bool keepGoing = false;
  /// How many times in all a rank that fails is started again, as a newcomer to the others' job.
  int restarts = 0;
  /// From SIGTERM to SIGKILL, and how long newcomers may outlast the job.
  std::chrono::milliseconds grace = std::chrono::seconds(3);
};

/// Runs the command once for each rank, and leaves no process or file behind. Returns the first
/// bad exit status, as a shell would give it, or 0. It forks and returns in both processes, so call
/// it with one thread running and then exit with its result.
int launch(const LaunchOptions& options);

}  // namespace regloo::tools
