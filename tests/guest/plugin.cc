// A plugin that uses the shared library.

#include "gloo/connect.h"

namespace {
std::shared_ptr<gloo::Context> kept;
}  // namespace

/// Returns the number of ranks. Its context is destroyed with the plugin, unless it is to leak.
extern "C" [[gnu::visibility("default")]] int countRanks(bool leak) {
  kept = gloo::connect();
  if (leak) {
    static auto* volatile leaked = new std::shared_ptr<gloo::Context>(kept);
    static_cast<void>(leaked);
  }
  int count = 1;
  kept->allreduce(&count, 1);
  return count;
}
