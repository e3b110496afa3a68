#include "os/thread.h"

#include <pthread.h>

#include <system_error>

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
