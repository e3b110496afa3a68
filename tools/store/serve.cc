#include "tools/store/serve.h"

#include <charconv>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <stdexcept>

#include "tools/run/system.h"

namespace regloo::tools {

ListenAddress parseListenAddress(const std::string& text) {
  const bool bracketed = text.starts_with('[');
  const size_t hostStart = bracketed ? 1 : 0;
  const size_t hostEnd = text.find(bracketed ? "]:" : ":");
  if (hostEnd != std::string::npos && hostEnd > hostStart) {
    uint16_t port = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + hostEnd + hostStart + 1, end, port);
    if (error == std::errc() && stop == end) {
      return {text.substr(hostStart, hostEnd - hostStart), port};
    }
  }
  throw std::invalid_argument("'" + text + "' is not HOST:PORT, as in 0.0.0.0:29400 or [::1]:0");
}

int serveStore(const ListenAddress& where, const gloo::rendezvous::TcpStoreLimits& limits) {
  sigset_t stopping;
  sigemptyset(&stopping);
  for (const int signal : {SIGINT, SIGTERM}) {
    sigaddset(&stopping, signal);
  }
  pthread_sigmask(SIG_BLOCK, &stopping, nullptr);

  try {
    const gloo::rendezvous::TcpStoreServer server(where.host, where.port, limits);
    if (!(std::cout << server.url() << '\n' << std::flush)) {
      throwSystemError("print the store's URL");
    }
    int signal = 0;
    sigwait(&stopping, &signal);
  } catch (const gloo::EnforceNotMet& error) {
    throw std::invalid_argument(error.what());
  }
  return EXIT_SUCCESS;
}

}  // namespace regloo::tools
