// A rank that starts and ends in the way that SCENE names. It exits with 0 if all went well.

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "gloo/common/error.h"
#include "gloo/connect.h"

namespace {

using Context = std::shared_ptr<gloo::Context>;

bool isScene(std::string_view name) {
  const char* const scene = std::getenv("SCENE");
  return scene != nullptr && name == scene;
}

void checkSum(const Context& context, size_t count = 3) {
  std::vector<int> data(count, 1);
  context->allreduce(data.data(), data.size());
  if (data != std::vector<int>(count, context->size)) {
    std::_Exit(1);
  }
}

// Made before everything that the library keeps, and so destroyed after it.
struct Last {
  // NOLINTNEXTLINE(bugprone-exception-escape): terminating fails the test
  ~Last() {
    if (context) {
      checkSum(context);
      checkSum(gloo::connect());
    }
  }
  Context context;
} last;

struct First {
  First() {
    if (isScene("statics")) {
      last.context = gloo::connect();
      checkSum(last.context);
    }
  }
} first;

std::array<int, size_t{1} << 22> large;
Context global;

/// Calls that keep the library's threads busy, and one that can never finish.
void leaveWorkInFlight(const Context& context) try {
  context->recvAsync(&large.back(), 1, 1 - context->rank).then([](const std::exception_ptr&) {});
  context->barrier();
  for (int call = 0; call < 4; call++) {
    const size_t count = large.size() / 8;
    context->allreduceAsync(&large[call * count], count).then([](const std::exception_ptr&) {});
  }
} catch (const gloo::IoException&) {  // NOLINT(bugprone-empty-catch): the other rank ended first
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): as above
int main() {
  if (isScene("return")) {
    leaveWorkInFlight(gloo::connect());
  } else if (isScene("global")) {
    leaveWorkInFlight(global = gloo::connect());
  } else if (isScene("exit")) {
    const Context context = gloo::connect();
    leaveWorkInFlight(context);
    std::exit(0);
  } else if (isScene("exit from a callback")) {
    global = gloo::connect();
    global->setTimeout(std::chrono::milliseconds(50));
    global->recvAsync(large.data(), 1, 1 - global->rank).then([](const std::exception_ptr&) {
      std::exit(0);
    });
    ::pause();
  } else if (isScene("sums")) {
    const Context context = gloo::connect();
    for (size_t call = 0; call < 40; call++) {
      checkSum(context, call % 20 == 0 ? 100000 : call % 20);
    }
  }
}
