#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace regloo {

/// A process that this one descends from.
struct Ancestor {
  pid_t pid;
  std::string program;  ///< The first 15 characters of its name.

  /// Whether it was started with `variable` as this process has it now. False if /proc hides that.
  bool shares(const char* variable) const;
};

/// The parent first, and as far up as /proc shows.
std::vector<Ancestor> ancestors();

}  // namespace regloo
