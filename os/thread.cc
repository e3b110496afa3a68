#include "os/thread.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "gloo/common/error.h"
#include "gloo/common/string.h"
#include "gloo/common/utils.h"

GLOO_NAMESPACE_BEGIN

void setThreadName(const std::string& name) {
  constexpr size_t kMaxLength = 15;
  ::pthread_setname_np(::pthread_self(), name.substr(0, kMaxLength).c_str());
}

GLOO_NAMESPACE_END

namespace regloo {
namespace {

// The first version of sched_setattr(2)'s structure, whose own header clashes with <sched.h>.
struct SchedulingAttributes {
  uint32_t size;
  uint32_t policy;
  uint64_t flags;
  int32_t nice;
  uint32_t priority;
  uint64_t runtime;
  uint64_t deadline;
  uint64_t period;
};

/// Returns the slice that it replaces, or 0 if the thread has none that can be set.
uint64_t exchangeTimeSlice(uint64_t nanoseconds) {
  SchedulingAttributes attributes{};
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER || attributes.runtime == 0) {
    return 0;
  }
  const uint64_t previous = std::exchange(attributes.runtime, nanoseconds);
  return ::syscall(SYS_sched_setattr, 0, &attributes, 0) == 0 ? previous : 0;
}

constexpr uint64_t kShortestSliceNanoseconds = 100'000;

}  // namespace

ShortTimeSlice::ShortTimeSlice() : previous_(exchangeTimeSlice(kShortestSliceNanoseconds)) {}

ShortTimeSlice::~ShortTimeSlice() {
  if (previous_ != 0) {
    exchangeTimeSlice(previous_);
  }
}

std::thread startThread(const char* name, std::function<void()> body) try {
  sigset_t signals;
  sigfillset(&signals);
  // A fault while its signal is blocked would end the process without the application's handler.
  for (const int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP}) {
    sigdelset(&signals, fault);
  }
  const SignalsBlocked inherited(signals);
  return std::thread([name, body = std::move(body)] {
    ::pthread_setname_np(::pthread_self(), name);
    body();
  });
} catch (const std::system_error& error) {
  throw gloo::IoException(gloo::MakeString(
      "Cannot start the thread \"", name, "\" on ", gloo::getHostname(), ": ", error.what(),
      ". Raise the limit on processes (`ulimit -u`, pids.max) or on memory (`ulimit -v`)."));
}

}  // namespace regloo
