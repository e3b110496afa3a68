#pragma once

#include <string>

namespace regloo::tools {

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

/// Runs a Bash script in an empty directory, with the `regloo` under test on PATH and none of
/// its settings in the environment.
Outcome shell(const std::string& script);

/// Expects the command to exit with status 2 and to say `text` on stderr.
void expectUsageError(const std::string& command, const std::string& text);

}  // namespace regloo::tools
