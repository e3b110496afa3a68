// An engine's end when an exception, in practice a lack of memory, interrupts its own work.
//
// A frame may then be half written and a list half changed, so the engine is never driven again.
// It hangs up, which its peers take for its death, and it fails every call, present and future.

#include "common/logging.h"
#include "engine/engine.h"
#include "gloo/common/utils.h"

namespace regloo {
namespace {

std::exception_ptr errorFor(const char* cause) noexcept {
  try {
    return std::make_exception_ptr(gloo::IoException(gloo::MakeString(
        "The device on ", gloo::getHostname(), " has stopped and closed its connections, after ",
        cause, ". The process is probably short of memory. To go on, create a new device.")));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

}  // namespace

void Engine::breakDown(const char* cause) noexcept {
  logError("A device has stopped and closed its connections", cause);
  breakdown_ = errorFor(cause);
  expressAllowed_ = false;
  driver_ = Driver::None;
  failEverything();
}

void Engine::failEverything() noexcept {
  wakeDriver();
  while (!board_.agenda().inFlight.empty()) {
    board_.agenda().inFlight.front().forsake(breakdown_);
  }
  board_.hangUp();
  board_.agenda().cleanUp([&] { board_.disarm(nullptr); });
  wakeFollowers();
}

}  // namespace regloo
