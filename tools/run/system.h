#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace regloo::tools {

/// Throws `std::system_error` for `errno`, as "cannot <action>: <reason>".
[[noreturn]] void throwSystemError(const std::string& action);

/// Owns a file descriptor.
class File {
 public:
  File() = default;
  /// Takes the result of a system call, and throws "cannot <action>" if that failed.
  File(int descriptor, const std::string& action);
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  /// -1 when there is none, which `poll` skips.
  int get() const { return descriptor_; }

 private:
  int descriptor_ = -1;
};

/// Opens /dev/null for each standard stream that is closed, or the next file would take its place.
void fillStandardStreams();

/// Both ends close on exec.
struct Pipe {
  File reader;
  File writer;
};

Pipe openPipe();

/// A pipe for output that is bound for `destination`. If that is a terminal, so is the pipe, so
/// that the writer goes on flushing every line.
Pipe openPipeLike(int destination);

/// A fresh directory that only this user can enter. It is removed with all it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Forks a child that gets `signal` when this process dies.
pid_t forkTiedChild(int signal);

/// This process's children, their children, and so on; empty if /proc does not tell.
std::vector<pid_t> descendants();

/// The processors that this process may run on, with one thread of every core before any second.
std::vector<int> allowedProcessors();

/// As in "signal 11 (Segmentation fault)".
std::string describeSignal(int signal);

}  // namespace regloo::tools
