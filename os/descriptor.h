#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace regloo {

/// Owns a file descriptor. A forked child does not share it: a child that lingered would keep a
/// dead rank's connections open, and so hide its death. It never takes the number of a standard
/// stream that the process has closed, where it would receive whatever is printed.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes the result of the system call named `call`, and throws if that failed. The number may
  /// change, so use `get` from then on.
  Descriptor(int fd, const char* call);
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

/// How many peers a rank may connect to unasked. Links and the engine's own descriptors then take
/// about a quarter of the soft RLIMIT_NOFILE, and the rest is the application's.
uint16_t linkBudget();
/// The lowest RLIMIT_NOFILE that gives this budget.
int64_t descriptorLimitBehind(int budget);

/// Throws an IoException for the system call that has just set errno, with a remedy if known.
[[noreturn]] void throwSystemError(const std::string& call);

/// Writes all of `text`, or returns false with errno set. It raises neither SIGPIPE nor SIGXFSZ.
bool writeQuietly(int fd, std::string_view text) noexcept;

/// Whether errno says only that a non-blocking call should be tried again later.
bool wouldBlock();

/// The number of forks between this process and the first one that made a Descriptor.
uint32_t forkGeneration();

}  // namespace regloo
