#pragma once

#include <sys/socket.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "os/descriptor.h"

namespace regloo {

/// An IPv4 or IPv6 address, and a port.
struct SocketAddress {
  /// As system calls take it.
  struct Native {
    sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
  };

  /// From a sockaddr_in or a sockaddr_in6. An IPv4 address in IPv6 dress comes out as IPv4.
  static SocketAddress from(const sockaddr* native);
  /// Where a socket is bound.
  static SocketAddress ofSocket(const Descriptor& socket);
  Native native() const;

  size_t ipBytes() const { return family == AF_INET ? 4 : 16; }
  bool isWildcard() const { return ip == decltype(ip){}; }
  bool isLoopback() const;
  bool isLinkLocal() const;
  /// Whether `others` hold this address, at any port.
  bool isAmong(const std::vector<SocketAddress>& others) const;

  std::string host() const;  ///< As in "fd00::1".
  std::string text() const;  ///< As in "[fd00::1]:4711".

  bool operator==(const SocketAddress&) const = default;

  int family = AF_INET;
  std::array<uint8_t, 16> ip{};
  uint16_t port = 0;
  uint32_t scope = 0;  ///< The interface of a link-local IPv6 address.
};

using SocketAddresses = std::vector<SocketAddress>;

struct Resolution {
  SocketAddresses addresses;
  std::string failure;  ///< Why there are none.
};

/// The addresses of a name, or of an address in text form. `flags` are those of getaddrinfo.
Resolution resolve(const std::string& name, int flags = 0);

/// The same, or none if the answer takes too long.
SocketAddresses resolveWithin(const std::string& name, std::chrono::milliseconds patience);

/// `host:port`, with brackets around an IPv6 address.
std::string hostAndPort(const std::string& host, int port);

template <typename Value>
void setSocketOption(const Descriptor& socket, int level, int name, const Value& value) {
  if (::setsockopt(socket.get(), level, name, &value, sizeof value) != 0) {
    throwSystemError("setsockopt");
  }
}

}  // namespace regloo
