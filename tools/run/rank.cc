#include "tools/run/rank.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "tools/run/system.h"

namespace regloo::tools {

namespace {

constexpr int kNotExecutableStatus = 126;
constexpr int kNotFoundStatus = 127;

bool isSet(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && value[std::strspn(value, " \t\r\n")] != 0;
}

void setEnvironment(const Rank& rank, const LaunchOptions& options,
                    const std::filesystem::path& store) {
  const auto set = [](const char* name, const std::string& value) {
    setenv(name, value.c_str(), /*replace=*/1);
  };
  set("RANK", std::to_string(rank.number));
  set("LOCAL_RANK", std::to_string(rank.number));
  set("WORLD_SIZE", std::to_string(options.ranks));
  set("LOCAL_WORLD_SIZE", std::to_string(options.ranks));
  if (options.restarts > 0 && !isSet("REGLOO_JOIN")) {
    set("REGLOO_LAUNCH_STARTED", store / "started");
  }
  if (!rank.admission.empty()) {
    set("REGLOO_JOIN", "1");
    set("REGLOO_LAUNCH_ADMISSION", rank.admission);
  }
  if (!isSet("REGLOO_STORE")) {
    set("REGLOO_STORE", "file://" + store.string());
  }
  set("REGLOO_LAUNCH_ID", store.filename());  // Random, and unique while the run lasts.
  if (!isSet("REGLOO_IFNAME") && !isSet("GLOO_SOCKET_IFNAME")) {
    set("REGLOO_IFNAME", "lo");  // Every rank is local, so none need listen on the network.
  }
}

void bindTo(int processor) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(processor, &only);
  sched_setaffinity(0, sizeof only, &only);
}

void replace(int descriptor, const File& file) {
  if (file.get() >= 0) {
    dup2(file.get(), descriptor);
  }
}

// Returns only on failure, with `errno` set.
void execute(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);

  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvp(arguments.front(), arguments.data());
}

}  // namespace

CommandError::CommandError(const std::string& program, int error)
    : std::runtime_error(
          "cannot run '" + program + "': " + std::strerror(error) +
          (error == ENOENT && program.find('/') == std::string::npos
               ? ". It is not on PATH; for a program in this directory, write ./" + program
               : "")),
      status_(error == ENOENT ? kNotFoundStatus : kNotExecutableStatus) {}

pid_t startRank(const LaunchOptions& options, const Rank& rank, const std::filesystem::path& store,
                Output& output) {
  const std::string label = "[rank " + std::to_string(rank.number) + "] ";
  const File in =
      rank.number == 0 ? File() : File(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  const File out = options.labels ? output.addSource(label, STDOUT_FILENO) : File();
  const File err = options.labels ? output.addSource(label, STDERR_FILENO) : File();
  const std::vector<int> processors = options.bind ? allowedProcessors() : std::vector<int>();
  Pipe failure = openPipe();  // Carries errno, or closes unused when the command starts.

  const pid_t pid = forkTiedChild(SIGKILL);
  if (pid == 0) {
    replace(STDIN_FILENO, in);
    replace(STDOUT_FILENO, out);
    replace(STDERR_FILENO, err);
    setEnvironment(rank, options, store);
    if (options.bind) {
      bindTo(processors[rank.number % processors.size()]);
    }
    execute(options.command);
    const int error = errno;
    [[maybe_unused]] const ssize_t written = write(failure.writer.get(), &error, sizeof error);
    _exit(kNotFoundStatus);
  }

  failure.writer = File();
  int error = 0;
  if (read(failure.reader.get(), &error, sizeof error) == sizeof error) {
    throw CommandError(options.command.front(), error);
  }
  return pid;
}

}  // namespace regloo::tools
