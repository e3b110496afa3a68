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
  if (address.empty()) {
    throw gloo::IoException("it listens nowhere, as its loopback interface is down; bring that up");
  }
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

std::unique_ptr<Link> connectTo(const SocketAddress& remote, std::shared_ptr<const Scope> scope) {
  const int fd = ::socket(remote.family, kStreamSocket, 0);
  if (fd < 0 && errno == EAFNOSUPPORT) {
    throwConnectError(errno, remote);
  }
  Descriptor socket(fd, "socket");
  auto native = remote.native();
  if (::connect(socket.get(), native.get(), native.size) != 0 && errno != EINPROGRESS) {
    throwConnectError(errno, remote);
  }
  return makeLink(std::move(socket), remote.text(), /*dialled=*/true, std::move(scope));
}

class TcpTransport final : public gloo::transport::Transport {
 public:
  TcpTransport(Placement placement, const striped::Options& striping)
      : placement_(std::move(placement)),
        listener_(placement_),
        striping_(striping),
        site_(striped::makeSite(striping)) {}

  std::string name() const override { return "tcp"; }

  std::vector<char> address() const override { return encodeCandidates(listener_.addresses()); }

  void setScope(Scope scope) override {
    scope == Scope::Network ? listener_.openToNetwork() : listener_.closeToNetwork();
    *scope_ = scope;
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
      routes.push_back({encodeCandidates(pathsFrom(candidate, candidates)), candidate.text()});
    }
    return routes;
  }

  std::unique_ptr<Link> dial(const std::vector<char>& address) override {
    SocketAddresses remotes = decode(address);
    for (SocketAddress& remote : remotes) {
      if (remote.isLinkLocal()) {
        remote.scope = placement_.offered.front().scope;  // The peer's own means nothing here.
      }
    }
    auto socket = connectTo(remotes.front(), scope_);
    if (!striping_.enabled()) {
      return socket;
    }
    std::vector<striped::Path> paths;
    paths.reserve(remotes.size());
    for (const SocketAddress& remote : remotes) {
      paths.emplace_back([remote, scope = scope_] { return connectTo(remote, scope); });
    }
    return striped::makeDialled(site_, std::move(socket), std::move(paths),
                                isLocal(remotes.front()));
  }

  std::unique_ptr<Link> accept() override {
    auto call = listener_.accept();
    if (!call) {
      return nullptr;
    }
    auto socket = makeLink(std::move(call->socket), call->from.text(), /*dialled=*/false, scope_);
    return striping_.enabled()
               ? striped::makeAccepted(site_, std::move(socket), isLocal(call->from))
               : std::move(socket);
  }

  int descriptor() const override { return listener_.descriptor(); }

 private:
  bool isLocal(const SocketAddress& remote) const {
    return remote.isLoopback() || remote.isAmong(placement_.local);
  }

  // An interface may have an address of each family, and is one path all the same.
  SocketAddresses pathsFrom(const SocketAddress& first, const SocketAddresses& candidates) const {
    SocketAddresses paths{first};
    std::ranges::copy_if(candidates, std::back_inserter(paths), [&](const SocketAddress& other) {
      return striping_.allPaths && other != first && other.family == first.family;
    });
    return paths;
  }

  void dropWhatLeadsHere(SocketAddresses& candidates) const {
    const std::string first = candidates.front().text();
    std::erase_if(candidates, [](const SocketAddress& address) { return address.isLoopback(); });
    if (candidates.empty()) {
      throw gloo::IoException(
          "it is on another host, but offers only the loopback address " + first +
          ". There, name an interface that leads here in REGLOO_IFNAME or GLOO_SOCKET_IFNAME, and "
          "pass no loopback address or \"localhost\" to CreateDevice. If its launcher wrongly says "
          "that all ranks are on one host, set REGLOO_ADVERTISE to its address");
    }
    // Such as docker0's, which is the same on every host. The first may be advertised, though, and
    // forwarded from here to a container.
    const auto isOurs = [&](const auto& address) { return address.isAmong(placement_.local); };
    candidates.erase(std::remove_if(candidates.begin() + 1, candidates.end(), isOurs),
                     candidates.end());
  }

  Placement placement_;
  Listener listener_;
  std::shared_ptr<Scope> scope_ = std::make_shared<Scope>(Scope::ThisUser);
  striped::Options striping_;
  std::shared_ptr<striped::Site> site_;
};

}  // namespace

std::unique_ptr<gloo::transport::Transport> makeTransport(const Placement& placement,
                                                          const striped::Options& striping) {
  return std::make_unique<TcpTransport>(placement, striping);
}

}  // namespace regloo::tcp
