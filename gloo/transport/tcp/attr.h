#pragma once

#include <sys/socket.h>

#include <string>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN
namespace transport {
namespace tcp {

/// Where a device listens: on `iface` if given, else on the first address of `hostname` that can
/// be bound. With neither, or with this machine's own name, REGLOO_IFNAME or GLOO_SOCKET_IFNAME
/// decides; failing those it listens on all interfaces, and each peer finds one that works.
struct attr {
  attr() = default;
  attr(const char* ptr) : hostname(ptr) {}  // NOLINT(google-explicit-constructor): as in Gloo

  std::string hostname;
  std::string iface;
  int ai_family = AF_UNSPEC;  ///< Or `AF_INET`, or `AF_INET6`.

  // Filled in by CreateDeviceAttr.
  int ai_socktype = 0;
  int ai_protocol = 0;
  sockaddr_storage ai_addr{};
  int ai_addrlen = 0;
  int ai_fd = -1;
};

}  // namespace tcp
}  // namespace transport
GLOO_NAMESPACE_END
