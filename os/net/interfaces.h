#pragma once

#include <string>
#include <vector>

#include "os/net/socket_address.h"

namespace regloo {

enum class InterfaceKind { Hardware, Virtual, Bridge };

struct InterfaceAddress {
  std::string interface;
  SocketAddress address;
  InterfaceKind kind = InterfaceKind::Virtual;
  bool hasCarrier = true;
};

/// The addresses of the interfaces that are up. Those likeliest to lead to other hosts come first:
/// with a carrier, with a default route, hardware before tunnels before bridges, IPv4 before IPv6.
std::vector<InterfaceAddress> interfaceAddresses();

}  // namespace regloo
