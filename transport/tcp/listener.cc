#include "transport/tcp/listener.h"

#include <netinet/in.h>
#include <sys/epoll.h>

#include <cerrno>

#include "common/errors.h"
#include "common/host.h"
#include "gloo/common/error.h"
#include "gloo/common/utils.h"

namespace regloo::tcp {
namespace {

// Two processes that try one port at the same instant may both be refused, and a port that the
// kernel picks for one address may be taken on the next.
constexpr int kTriesOfEachPort = 8;

// accept(2) passes on the network errors of a call that has already failed.
bool onlyTheCallFailed() {
  return errno == ECONNABORTED || errno == EPROTO || errno == ENETDOWN || errno == ENETUNREACH ||
         errno == EHOSTDOWN || errno == EHOSTUNREACH || errno == ENONET;
}

[[noreturn]] void throwNoPort(PortRange ports) {
  const std::string start = "Cannot listen on " + gloo::getHostname() + ": ";
  if (ports.first == 0) {
    throw gloo::IoException(start + "no port is free. Widen net.ipv4.ip_local_port_range, or " +
                            "name other ports in REGLOO_PORTS.");
  }
  throw gloo::IoException(gloo::MakeString(
      start, "every port from ", ports.first, " to ", ports.last,
      " is taken. Each device on a host needs one of its own: widen REGLOO_PORTS."));
}

}  // namespace

std::string bindFailure(const SocketAddress& address) {
  const int fd = ::socket(address.family, kStreamSocket, 0);
  if (fd < 0 && errno == EAFNOSUPPORT) {
    return errnoText(errno);
  }
  const Descriptor probe(fd, "socket");
  const int on = 1;  // Takes no port, of which there may be few.
  ::setsockopt(probe.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
  auto native = address.native();
  return ::bind(probe.get(), native.get(), native.size) == 0 ? "" : errnoText(errno);
}

Listener::Listener(const Placement& placement) {
  findPort(placement);
  if (sockets_.size() > 1) {
    anySocket_ = Descriptor(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    for (const Descriptor& socket : sockets_) {
      if (epoll_event event{EPOLLIN, {}};
          ::epoll_ctl(anySocket_.get(), EPOLL_CTL_ADD, socket.get(), &event) != 0) {
        throwSystemError("epoll_ctl");
      }
    }
  }
}

// Ranks that start together begin at different places in the range.
void Listener::findPort(const Placement& placement) {
  const uint32_t count = placement.ports.last - placement.ports.first + 1;
  const uint32_t start = randomId() % count;
  for (uint32_t attempt = 0; attempt < kTriesOfEachPort * count; attempt++) {
    if (tryPort(placement, placement.ports.first + (start + attempt) % count)) {
      return;
    }
  }
  throwNoPort(placement.ports);
}

bool Listener::tryPort(const Placement& placement, uint16_t port) {
  std::vector<Descriptor> sockets;
  for (SocketAddress address : placement.bound) {
    const Descriptor& socket =
        sockets.emplace_back(::socket(address.family, kStreamSocket, 0), "socket");
    if (placement.ports.first != 0) {
      setSocketOption(socket, SOL_SOCKET, SO_REUSEADDR,
                      1);  // The last run's connections may linger.
    }
    if (address.family == AF_INET6) {
      setSocketOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, placement.dualStack ? 0 : 1);
    }
    address.port = port;
    const std::string call = "Cannot listen on " + address.text();
    auto native = address.native();
    // The kernel cuts the backlog down to net.core.somaxconn, which may be above SOMAXCONN.
    if (::bind(socket.get(), native.get(), native.size) != 0 ||
        ::listen(socket.get(), UINT16_MAX) != 0) {
      if (errno == EADDRINUSE) {
        return false;
      }
      throwSystemError(call);
    }
    port = SocketAddress::ofSocket(socket).port;
  }
  sockets_ = std::move(sockets);
  port_ = port;
  return true;
}

std::optional<Listener::Call> Listener::accept() {
  for (const Descriptor& socket : sockets_) {
    SocketAddress::Native from;
    const int fd = ::accept4(socket.get(), from.get(), &from.size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 || !(wouldBlock() || onlyTheCallFailed())) {
      return Call{{fd, "accept"}, SocketAddress::from(from.get())};
    }
  }
  return std::nullopt;
}

}  // namespace regloo::tcp
