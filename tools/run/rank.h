#pragma once

#include <sys/types.h>

#include <filesystem>
#include <stdexcept>
#include <string>

#include "tools/run/launch.h"
#include "tools/run/output.h"

namespace regloo::tools {

/// The command could not be executed.
class CommandError : public std::runtime_error {
 public:
  CommandError(const std::string& program, int error);

  /// As in a shell: 127 if the program is missing, else 126.
  int status() const { return status_; }

 private:
  int status_;
};

struct Rank {
  int number;
  /// Set if it joins the running job, in place of a process that failed. The library makes this
  /// file once the job has taken it in.
  std::filesystem::path admission{};

  bool isOutside() const { return !admission.empty() && !std::filesystem::exists(admission); }
};

/// Starts one rank, which dies with this process. It meets the others in the directory `store`,
/// unless REGLOO_STORE is set. Only rank 0 keeps the standard input.
pid_t startRank(const LaunchOptions& options, const Rank& rank, const std::filesystem::path& store,
                Output& output);

}  // namespace regloo::tools
