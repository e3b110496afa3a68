#include "os/descriptor.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <mutex>
#include <set>

#include "common/errors.h"
#include "gloo/common/utils.h"
#include "gloo/transport/link.h"
#include "os/thread.h"

namespace regloo {
namespace {

constexpr int kLinksIn16Descriptors = 3;

uint32_t generation = 0;  // Written only in a child that has a single thread.

class OpenDescriptors {
 public:
  static OpenDescriptors& instance() {
    // Never destroyed, since devices may outlive the static objects.
    static auto* const descriptors = new OpenDescriptors;
    return *descriptors;
  }

  void add(int fd) {
    const std::lock_guard lock(mutex_);
    open_.insert(fd);
  }

  void close(int fd) {
    const std::lock_guard lock(mutex_);
    open_.erase(fd);
    ::close(fd);
  }

 private:
  OpenDescriptors() {
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] { instance().disownInChild(); });
  }

  static int openNothing() { return ::open("/dev/null", O_RDWR | O_CLOEXEC); }

  // The numbers stay taken, so that an owner that is destroyed later closes nothing of the child's.
  void disownInChild() {
    generation++;
    int nothing = openNothing();
    if (nothing < 0 && errno == EMFILE && !open_.empty()) {
      ::close(*open_.begin());
      nothing = openNothing();
    }
    if (nothing >= 0) {
      for (const int fd : open_) {
        ::dup3(nothing, fd, O_CLOEXEC);
      }
      if (!open_.contains(nothing)) {
        ::close(nothing);
      }
    }
    // The child may close these and reuse their numbers, as a daemon does, and then fork again.
    open_.clear();
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::set<int> open_;
};

}  // namespace

Descriptor::Descriptor(int fd, const char* call) : fd_(fd) {
  if (fd < 0) {
    throwSystemError(call);
  }
  try {
    if (fd <= STDERR_FILENO) {
      const int moved = ::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
      if (moved < 0) {
        throwSystemError(call);
      }
      ::close(std::exchange(fd_, moved));
    }
    OpenDescriptors::instance().add(fd_);
  } catch (...) {
    ::close(fd_);
    throw;
  }
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) {
    OpenDescriptors::instance().close(fd_);
  }
}

uint16_t linkBudget() {
  constexpr rlim_t kMost = std::numeric_limits<uint16_t>::max();
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t links = std::min(limit.rlim_cur, 16 * kMost) * kLinksIn16Descriptors / 16;
  return static_cast<uint16_t>(std::clamp<rlim_t>(links, 1, kMost));
}

int64_t descriptorLimitBehind(int budget) {
  return (int64_t{budget} * 16 + kLinksIn16Descriptors - 1) / kLinksIn16Descriptors;
}

void throwSystemError(const std::string& call) {
  const int error = errno;
  const std::string message = call + ": " + errnoText(error);
  if (rlimit limit{}; error == EMFILE && ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    throw gloo::transport::Refusal(gloo::MakeString(
        message, " on ", gloo::getHostname(), " (the limit is ", limit.rlim_cur,
        ", all are in use, and each peer needs one more; raise it with `ulimit -n`)"));
  }
  if (error == EPERM || error == EACCES || error == ENOSYS || error == EAFNOSUPPORT) {
    throw gloo::IoException(gloo::MakeString(
        message, " on ", gloo::getHostname(),
        " (a sandbox or security policy probably forbids this call; allow it, or run outside)"));
  }
  throw gloo::IoException(message + " on " + gloo::getHostname());
}

bool writeQuietly(int fd, std::string_view text) noexcept {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  const SignalsBlocked blocked(signals);
  sigset_t pendingBefore;
  ::sigpending(&pendingBefore);
  while (!text.empty()) {
    if (const ssize_t written = ::write(fd, text.data(), text.size()); written > 0) {
      text.remove_prefix(written);
    } else if (written == 0 || errno != EINTR) {
      break;
    }
  }
  const int error = errno;
  // Takes back the signal that the write raised, unless the application was due one anyway.
  const int raised = error == EPIPE ? SIGPIPE : SIGXFSZ;
  if (!text.empty() && (error == EPIPE || error == EFBIG) &&
      sigismember(&pendingBefore, raised) == 0) {
    sigemptyset(&signals);
    sigaddset(&signals, raised);
    const timespec noWait{};
    ::sigtimedwait(&signals, nullptr, &noWait);
  }
  errno = error;
  return text.empty();
}

bool wouldBlock() {
  return errno == EAGAIN || errno == EINTR;
}

uint32_t forkGeneration() {
  return generation;
}

}  // namespace regloo
