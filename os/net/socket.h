#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>

#include "os/net/socket_address.h"

// What POSIX does not offer for sockets.
namespace regloo {

/// Whether `errno` says that the kernel lacks a kind of socket, or that a sandbox forbids it.
bool kindIsRefused();

/// Whether this process can have TCP sockets of the family.
bool hasFamily(int family);

/// As accept(2), but the new socket does not block and is closed on exec.
int acceptSocket(int listener, SocketAddress::Native* from = nullptr);

/// Has `bind` take no port, of which there may be few.
void bindWithoutPort(int socket);

/// The user who owns the other end of a Unix socket.
std::optional<uid_t> userOfUnixPeer(int socket);

/// Whether the other end has closed the connection, even if bytes are left to read.
bool hasHungUp(int socket);

/// Bytes of a TCP socket that have arrived and are yet to be read.
size_t unreadBytes(int socket);
/// Those that were written and have not been sent.
size_t unsentBytes(int socket);
/// Those, and the ones that were sent and have not been acknowledged.
size_t unacknowledgedBytes(int socket);
/// Those that count as sent, but wait in the queue of a NIC or a shaper.
size_t bytesQueuedForNic(int socket);

/// Makes a TCP socket count as writable only while it has no unsent bytes, or undoes that.
void setWritableOnlyWhenSent(int socket, bool on);

}  // namespace regloo
