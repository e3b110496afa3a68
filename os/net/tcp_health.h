#pragma once

#include <cstddef>
#include <optional>

// Keeping a TCP connection usable, and seeing why it is not.
namespace regloo {

/// Has the kernel send probes while it is idle, so that firewalls and NAT do not forget it. The
/// system's times hold where they are shorter. Only a very long outage ends the connection.
void keepAlive(int socket);

/// The size of the segment that it has sent several times in vain, if there is one.
std::optional<size_t> resentSegmentBytes(int socket);

}  // namespace regloo
