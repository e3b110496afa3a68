// A C++14 client. It uses what must cross the library's boundary: virtual calls, constants bound
// to references, and exceptions.

#include <iostream>

#include "gloo/config.h"
#include "gloo/rendezvous/hash_store.h"
#include "gloo/rendezvous/open_store.h"
#include "gloo/rendezvous/prefix_store.h"

static_assert(GLOO_VERSION == 500 && GLOO_HAVE_TRANSPORT_TCP, "PyTorch needs these");

// Needs all that the library is linked with, and no server.
bool opensRedis() try {
  return gloo::rendezvous::openStore("redis://127.0.0.1") != nullptr;
} catch (const gloo::InvalidOperationException&) {
  return false;
}

int main() try {
  GLOO_ENFORCE_EQ(opensRedis(), GLOO_USE_REDIS != 0);
  // The inline namespace shows that these are not the headers of another Gloo on the system.
  gloo::regloo_v1::rendezvous::HashStore shared;
  auto store = gloo::rendezvous::PrefixStore("job", shared);
  store.set("key", {'x'});
  GLOO_ENFORCE_EQ(store.wait_get("key", gloo::rendezvous::Store::kDefaultTimeout).size(), 1);
  try {
    store.wait({"absent"}, std::chrono::milliseconds(1));
  } catch (const gloo::IoException& error) {
    std::cout << error.what() << "\n";
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
