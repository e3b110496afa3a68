#include "tests/tools/shell.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "tools/run/system.h"

namespace regloo::tools {

namespace {

std::string contentsOf(const std::filesystem::path& file) {
  std::ostringstream contents;
  contents << std::ifstream(file).rdbuf();
  return contents.str();
}

}  // namespace

Outcome shell(const std::string& script) {
  const TemporaryDirectory directory;
  const std::string program =
      "cd \"$0\"; exec </dev/null >.out 2>.err\n"
      "unset RANK WORLD_SIZE GLOO_SOCKET_IFNAME ${!REGLOO_@} ${!MASTER_@} ${!SLURM_@}\n"
      "PATH='" REGLOO_BIN_DIR "':$PATH\n" +
      script;
  const pid_t child = forkTiedChild(SIGKILL);
  if (child == 0) {
    execlp("bash", "bash", "-c", program.c_str(), directory.path().c_str(), nullptr);
    _exit(EXIT_FAILURE);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, contentsOf(directory.path() / ".out"),
          contentsOf(directory.path() / ".err")};
}

void expectUsageError(const std::string& command, const std::string& text) {
  const Outcome outcome = shell(command);
  EXPECT_EQ(outcome.status, 2) << command;
  EXPECT_THAT(outcome.err, testing::HasSubstr(text)) << command;
}

}  // namespace regloo::tools
