#include "transport/tcp/listener.h"

#include <netinet/in.h>

#include <algorithm>
#include <cerrno>

#include "common/errors.h"
#include "gloo/common/error.h"
#include "gloo/common/utils.h"
#include "os/host.h"
#include "os/net/socket.h"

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
  if (fd < 0 && kindIsRefused()) {
    return errnoText(errno);
  }
  const Descriptor probe(fd, "socket");
  bindWithoutPort(probe.get());
  auto native = address.native();
  return ::bind(probe.get(), native.get(), native.size) == 0 ? "" : errnoText(errno);
}

Listener::Listener(const Placement& placement) : placement_(placement) {
  for (const SocketAddress& address : placement.bound) {
    (address.isLoopback() ? loopback_ : network_).addresses.push_back(address);
  }
  if (loopback_.addresses.empty() && placement.loopback) {
    loopback_.addresses = {*placement.loopback};
  }
  if (loopback_.addresses.size() > 1 || !network_.addresses.empty()) {
    anySocket_.emplace();
  }
  listen(loopback_, network_.addresses.empty() ? placement.ports : PortRange());
}

void Listener::openToNetwork() {
  if (network_.sockets.empty() && !network_.addresses.empty()) {
    listen(network_, placement_.ports);
  }
}

// Ranks that start together begin at different places in the range.
void Listener::listen(Binding& binding, PortRange ports) {
  const uint32_t count = ports.last - ports.first + 1;
  const uint32_t start = randomId() % count;
  for (uint32_t attempt = 0; attempt < kTriesOfEachPort * count; attempt++) {
    const uint16_t port = ports.first + (start + attempt) % count;
    if (!isStorePort(port) && tryPort(binding, port)) {
      return;
    }
  }
  // A range that has no other room was meant for a host that does not have the store.
  for (const int port : placement_.storePorts) {
    if (port >= ports.first && port <= ports.last && tryPort(binding, port)) {
      return;
    }
  }
  throwNoPort(ports);
}

bool Listener::isStorePort(uint16_t port) const {
  return std::ranges::count(placement_.storePorts, port) > 0;
}

bool Listener::tryPort(Binding& binding, uint16_t port) const {
  const bool chosen = port != 0;
  std::vector<Descriptor> sockets;
  for (SocketAddress address : binding.addresses) {
    const Descriptor& socket = sockets.emplace_back(::socket(address.family, kStreamSocket, 0),
                                                    "Cannot open a TCP socket");
    if (chosen) {
      setSocketOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);  // The last run's may linger.
    }
    if (address.family == AF_INET6) {
      setSocketOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, placement_.dualStack ? 0 : 1);
    }
    address.port = port;
    const std::string call = "Cannot listen on " + address.text();
    auto native = address.native();
    const bool bound = ::bind(socket.get(), native.get(), native.size) == 0;
    if (bound && port == 0 && isStorePort(SocketAddress::ofSocket(socket).port)) {
      return tryPort(binding, 0);  // While we hold that one, the kernel picks another.
    }
    // The kernel cuts the backlog down to net.core.somaxconn, which may be above SOMAXCONN.
    if (!bound || ::listen(socket.get(), UINT16_MAX) != 0) {
      if (errno == EADDRINUSE) {
        return false;
      }
      throwSystemError(call);
    }
    if (anySocket_) {
      anySocket_->add(socket.get());
    }
    port = SocketAddress::ofSocket(socket).port;
  }
  binding.sockets = std::move(sockets);
  binding.port = port;
  return true;
}

SocketAddresses Listener::addresses() const {
  SocketAddresses all;
  const auto add = [&](SocketAddress address, uint16_t port) {
    address.port = port;
    if (std::ranges::count(all, address) == 0) {
      all.push_back(address);
    }
  };
  if (const Binding& outer = network_.addresses.empty() ? loopback_ : network_;
      !outer.sockets.empty()) {
    for (const SocketAddress& address : placement_.advertised) {
      add(address, outer.port + (address.port != 0 ? address.port - placement_.ports.first : 0));
    }
    for (const SocketAddress& address : placement_.offered) {
      add(address, address.isLoopback() ? loopback_.port : outer.port);
    }
  }
  for (const SocketAddress& address : loopback_.addresses) {
    add(address, loopback_.port);
  }
  return all;
}

int Listener::descriptor() const {
  return anySocket_ ? anySocket_->descriptor() : loopback_.sockets.front().get();
}

std::optional<Listener::Call> Listener::accept() {
  for (const Binding* binding : {&loopback_, &network_}) {
    for (const Descriptor& socket : binding->sockets) {
      SocketAddress::Native from;
      const int fd = acceptSocket(socket.get(), &from);
      if (fd >= 0 || !(wouldBlock() || onlyTheCallFailed())) {
        return Call{{fd, "accept"}, SocketAddress::from(from.get())};
      }
    }
  }
  return std::nullopt;
}

}  // namespace regloo::tcp
