#include "common/descriptor.h"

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
#include "gloo/common/error.h"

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

  // The numbers stay taken, so that an owner that is destroyed later closes nothing of the child's.
  void disownInChild() {
    generation++;
    const int nothing = ::open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing >= 0) {
      for (const int fd : open_) {
        ::dup3(nothing, fd, O_CLOEXEC);
      }
      ::close(nothing);
    }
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
  OpenDescriptors::instance().add(fd);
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
  std::string message = call + ": " + errnoText(error);
  if (rlimit limit{}; error == EMFILE && ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    message += gloo::MakeString(" (the limit is ", limit.rlim_cur,
                                " and each peer needs one; raise it with `ulimit -n`)");
  }
  throw gloo::IoException(message);
}

bool wouldBlock() {
  return errno == EAGAIN || errno == EINTR;
}

uint32_t forkGeneration() {
  return generation;
}

}  // namespace regloo
