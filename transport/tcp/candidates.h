#pragma once

#include <optional>
#include <span>
#include <vector>

#include "os/net/socket_address.h"

// The published form of the addresses at which a device may be reached. Each is a byte of flags,
// the IP address, and the port unless it is that of the one before. A route, which never leaves its
// host, may add the interface through which to dial a link-local address.
namespace regloo::tcp {

/// Keeps the order, and as many as fit a transport's address. The first of each family and the
/// first loopback address always do.
std::vector<char> encodeCandidates(const SocketAddresses& candidates);

/// At least one address, or nothing if the bytes are malformed.
std::optional<SocketAddresses> decodeCandidates(std::span<const char> bytes);

}  // namespace regloo::tcp
