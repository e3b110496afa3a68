#pragma once

#include <string>
#include <vector>

#include "os/descriptor.h"
#include "rendezvous/store/server_name.h"

namespace regloo::tcp_store {

struct Listeners {
  std::vector<Descriptor> sockets;  ///< All on one port.
  int error = 0;  ///< If there are none, why. EADDRNOTAVAIL: the name is another machine's.
};

/// Listens on those addresses of the name that are this machine's, or on none if the port is taken
/// on one of them. Throws gloo::StoreUnreachable if the name does not resolve.
Listeners listenAt(ServerName& name);

/// Listens on all interfaces, in both families if there are two.
Listeners listenEverywhere(uint16_t port);

/// Throws gloo::IoException.
[[noreturn]] void throwCannotListen(const ServerName& name, int error);

}  // namespace regloo::tcp_store
