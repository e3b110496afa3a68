#include "tools/run/system.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <system_error>

namespace regloo::tools {

namespace {

pid_t parentOf(const std::filesystem::path& process) {
  std::string status;
  std::getline(std::ifstream(process / "stat"), status, '\0');
  // The fields are "pid (name) state parent", and a name may hold any character.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  char state = 0;
  pid_t parent = 0;
  fields >> state >> parent;
  return parent;
}

bool isFirstThreadOfCore(int processor) {
  int first = 0;
  std::ifstream siblings("/sys/devices/system/cpu/cpu" + std::to_string(processor) +
                         "/topology/thread_siblings_list");
  return !(siblings >> first) || first == processor;
}

}  // namespace

void throwSystemError(const std::string& action) {
  throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

File::File(int descriptor, const std::string& action) : descriptor_(descriptor) {
  if (descriptor < 0) {
    throwSystemError(action);
  }
}

File::~File() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

void fillStandardStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // A new descriptor is the lowest that is free.
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) {
      throwSystemError("open /dev/null");
    }
  }
}

Pipe openPipe() {
  const std::string action = "open a pipe (ulimit -n must allow two for each rank)";
  std::array<int, 2> ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throwSystemError(action);
  }
  return {File(ends[0], action), File(ends[1], action)};
}

Pipe openPipeLike(int destination) {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  const int master = isatty(destination) == 1 ? posix_openpt(kFlags) : -1;
  if (master < 0) {
    return openPipe();
  }
  const std::string action = "open a pseudo-terminal";
  Pipe pipe{File(master, action), File()};
  unlockpt(master);
  pipe.writer = File(ioctl(master, TIOCGPTPEER, kFlags), action);

  // The real terminal adds the carriage returns.
  termios mode{};
  tcgetattr(pipe.writer.get(), &mode);
  cfmakeraw(&mode);
  tcsetattr(pipe.writer.get(), TCSANOW, &mode);
  return pipe;
}

TemporaryDirectory::TemporaryDirectory() {
  const char* parent = std::getenv("TMPDIR");
  const auto base = std::filesystem::absolute(parent != nullptr && *parent != 0 ? parent : "/tmp");
  std::string name = base / "regloo-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throwSystemError("make a directory in " + base.string() + " (TMPDIR chooses another place)");
  }
  path_ = name;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

pid_t forkTiedChild(int signal) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) {
    throwSystemError("start a process (see ulimit -u)");
  }
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, signal);
    if (getppid() != parent) {
      raise(signal);
    }
  }
  return child;
}

std::vector<pid_t> descendants() {
  // The /proc of another PID namespace would name other processes.
  std::error_code error;
  if (std::filesystem::read_symlink("/proc/self", error) != std::to_string(getpid())) {
    return {};
  }
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
    const std::string name = entry.path().filename();
    if (std::isdigit(name.front()) != 0) {
      children.emplace(parentOf(entry.path()), std::stoi(name));
    }
  }
  std::vector<pid_t> found{getpid()};
  for (size_t i = 0; i < found.size(); i++) {
    while (const auto child = children.extract(found[i])) {
      found.push_back(child.mapped());
    }
  }
  found.erase(found.begin());
  return found;
}

std::vector<int> allowedProcessors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    throwSystemError("list the allowed processors");
  }
  std::vector<int> processors;
  for (int processor = 0; processor < CPU_SETSIZE; processor++) {
    if (CPU_ISSET(processor, &allowed)) {
      processors.push_back(processor);
    }
  }
  std::stable_partition(processors.begin(), processors.end(), isFirstThreadOfCore);
  return processors;
}

std::string describeSignal(int signal) {
  return "signal " + std::to_string(signal) + " (" + strsignal(signal) + ")";
}

}  // namespace regloo::tools
