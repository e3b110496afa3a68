#pragma once

#include <string>

#include "gloo/rendezvous/tcp_store.h"

namespace regloo::tools {

struct ListenAddress {
  std::string host = "127.0.0.1";
  int port = 0;
};

/// Reads `HOST:PORT`, with an IPv6 address in brackets. Throws std::invalid_argument.
ListenAddress parseListenAddress(const std::string& text);

/// Prints the store's URL and serves until SIGINT or SIGTERM. Returns the exit status.
int serveStore(const ListenAddress& where, const gloo::rendezvous::TcpStoreLimits& limits);

}  // namespace regloo::tools
