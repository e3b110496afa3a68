#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gloo/transport/tcp/attr.h"
#include "os/net/socket_address.h"

namespace regloo::tcp {

using Attr = gloo::transport::tcp::attr;

/// From `first` to `last`. With 0 the kernel picks.
struct PortRange {
  uint16_t first = 0;
  uint16_t last = 0;
};

/// Where a device listens, and what it tells its peers.
struct Placement {
  SocketAddresses bound;   ///< All at one port.
  bool dualStack = false;  ///< The IPv6 wildcard takes IPv4 as well.
  PortRange ports;
  std::vector<int> storePorts;  ///< Left free, as the job's store may be about to listen there.
  std::optional<SocketAddress> loopback;  ///< For ranks of this host, if `bound` has none.

  SocketAddresses offered;     ///< The likeliest first; never empty.
  std::string interface;       ///< That of the first, if it has one.
  SocketAddresses advertised;  ///< A port, if they have one, stands for `ports.first`.
  SocketAddresses local;       ///< All that this host has.
};

/// Follows `wanted` and, where it leaves a choice, the settings. Throws EnforceNotMet, with what
/// was tried, if there is nowhere to listen.
Placement chooseAddress(const Attr& wanted);

/// `wanted`, with the likeliest address filled in.
Attr completed(const Attr& wanted);

}  // namespace regloo::tcp
