#include "transport/tcp/transport.h"

#include <cerrno>
#include <functional>

#include "common/errors.h"
#include "transport/tcp/candidates.h"
#include "transport/tcp/link.h"
#include "transport/tcp/listener.h"

namespace regloo::tcp {
namespace {

using gloo::transport::Link;

SocketAddresses decode(const std::vector<char>& address) {
  auto candidates = decodeCandidates(address);
  if (!candidates) {
    throw gloo::IoException("its address is malformed");
  }
  return std::move(*candidates);
}

// Connecting a datagram socket sends nothing and takes no TCP port.
bool hasSourceAddressFor(const SocketAddress& remote) {
  const Descriptor probe(::socket(remote.family, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket");
  auto native = remote.native();
  return ::connect(probe.get(), native.get(), native.size) == 0 || errno == EAGAIN;
}

[[noreturn]] void throwConnectError(int error, const SocketAddress& remote) {
  // EADDRNOTAVAIL is also the answer of a host that has IPv6 turned off.
  if (error == EAGAIN || (error == EADDRNOTAVAIL && hasSourceAddressFor(remote))) {
    throw gloo::transport::Congested(
        remote.text() + ": " + errnoText(error) +
        " (this host has probably run out of ports; widen net.ipv4.ip_local_port_range)");
  }
  throwSocketError(error, remote.text());
}

class TcpTransport final : public gloo::transport::Transport {
 public:
  explicit TcpTransport(Placement placement)
      : placement_(std::move(placement)), listener_(placement_) {}

  std::string name() const override { return "tcp"; }

  std::vector<char> address() const override {
    SocketAddresses candidates;
    for (const SocketAddresses* list : {&placement_.advertised, &placement_.offered}) {
      for (SocketAddress candidate : *list) {
        const int shift = candidate.port != 0 ? candidate.port - placement_.ports.first : 0;
        candidate.port = listener_.port() + shift;
        if (std::ranges::count(candidates, candidate) == 0) {
          candidates.push_back(candidate);
        }
      }
    }
    return encodeCandidates(candidates);
  }

  std::vector<Route> routes(const std::vector<char>& address, bool sameHost) override {
    SocketAddresses candidates = decode(address);
    if (sameHost) {
      std::stable_partition(candidates.begin(), candidates.end(),
                            std::mem_fn(&SocketAddress::isLoopback));
    } else {
      dropWhatLeadsHere(candidates);
    }
    std::vector<Route> routes;
    routes.reserve(candidates.size());
    for (const SocketAddress& candidate : candidates) {
      routes.push_back({encodeCandidates({candidate}), candidate.text()});
    }
    return routes;
  }

  std::unique_ptr<Link> dial(const std::vector<char>& address) override {
    SocketAddress remote = decode(address).front();
    if (remote.isLinkLocal()) {
      remote.scope = placement_.offered.front().scope;  // The peer's own means nothing here.
    }
    const int fd = ::socket(remote.family, kStreamSocket, 0);
    if (fd < 0 && errno == EAFNOSUPPORT) {
      throwConnectError(errno, remote);
    }
    Descriptor socket(fd, "socket");
    auto native = remote.native();
    if (::connect(socket.get(), native.get(), native.size) != 0 && errno != EINPROGRESS) {
      throwConnectError(errno, remote);
    }
    return makeLink(std::move(socket), remote.text(), /*dialled=*/true);
  }

  std::unique_ptr<Link> accept() override {
    auto call = listener_.accept();
    return call ? makeLink(std::move(call->socket), call->from.text(), /*dialled=*/false) : nullptr;
  }

  int descriptor() const override { return listener_.descriptor(); }

 private:
  void dropWhatLeadsHere(SocketAddresses& candidates) const {
    const std::string first = candidates.front().text();
    std::erase_if(candidates, [](const SocketAddress& address) { return address.isLoopback(); });
    if (candidates.empty()) {
      throw gloo::IoException(
          "it is on another host, but offers only the loopback address " + first +
          ". There, name an interface that leads here in REGLOO_IFNAME or GLOO_SOCKET_IFNAME, and "
          "pass no loopback address or \"localhost\" to CreateDevice");
    }
    // Such as docker0's, which is the same on every host. The first may be advertised, though, and
    // forwarded from here to a container.
    const auto isOurs = [&](const auto& address) { return address.isAmong(placement_.local); };
    candidates.erase(std::remove_if(candidates.begin() + 1, candidates.end(), isOurs),
                     candidates.end());
  }

  Placement placement_;
  Listener listener_;
};

}  // namespace

std::unique_ptr<gloo::transport::Transport> makeTransport(const Placement& placement) {
  return std::make_unique<TcpTransport>(placement);
}

}  // namespace regloo::tcp
