#include "os/net/tcp_health.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>

#include "os/net/socket.h"

namespace regloo {
namespace {

// Load balancers and NAT gateways forget a connection after a minute or more.
constexpr int kMostIdleSeconds = 30;
constexpr int kMostProbes = 127;  // The kernel's limit.

void limit(int socket, int option, int most) {
  int value = most;
  socklen_t size = sizeof value;
  ::getsockopt(socket, IPPROTO_TCP, option, &value, &size);
  value = std::min(value, most);
  ::setsockopt(socket, IPPROTO_TCP, option, &value, sizeof value);
}

}  // namespace

void keepAlive(int socket) {
  const int on = 1;
  limit(socket, TCP_KEEPIDLE, kMostIdleSeconds);
  limit(socket, TCP_KEEPINTVL, kMostIdleSeconds);
  ::setsockopt(socket, IPPROTO_TCP, TCP_KEEPCNT, &kMostProbes, sizeof kMostProbes);
  ::setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

std::optional<size_t> resentSegmentBytes(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 || info.tcpi_retransmits < 2) {
    return std::nullopt;
  }
  return std::min<size_t>(info.tcpi_snd_mss, unacknowledgedBytes(socket) - unsentBytes(socket));
}

}  // namespace regloo
