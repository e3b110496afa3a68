#include "transport/tcp/transport.h"

#include <cerrno>
#include <functional>

#include "common/errors.h"
#include "os/net/socket.h"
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
  if (fd < 0 && kindIsRefused()) {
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

  std::vector<char> address() const override {
    SocketAddresses addresses = listener_.addresses();
    for (SocketAddress& address : addresses) {
      address.scope = 0;  // It means nothing on another host.
    }
    return encodeCandidates(addresses);
  }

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
      for (const SocketAddress& way : waysTo(candidate)) {
        routes.push_back({encodeCandidates(pathsFrom(way, candidates)), way.text()});
      }
    }
    return routes;
  }

  std::unique_ptr<Link> dial(const std::vector<char>& address) override {
    SocketAddresses remotes = decode(address);
    for (SocketAddress& remote : remotes) {
      if (remote.scope == 0) {
        remote = waysTo(remote).front();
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

  // A link-local IPv6 address does not say which of our cables leads to it. Never empty.
  SocketAddresses waysTo(SocketAddress remote) const {
    constexpr size_t kMostWays = 4;
    if (remote.family != AF_INET6 || !remote.isLinkLocal()) {
      return {remote};
    }
    SocketAddresses ways;
    for (const SocketAddresses* own : {&placement_.offered, &placement_.local}) {
      for (const SocketAddress& address : *own) {
        remote.scope = address.scope;
        if (remote.scope != 0 && ways.size() < kMostWays && std::ranges::count(ways, remote) == 0) {
          ways.push_back(remote);
        }
      }
      if (!ways.empty()) {
        return ways;
      }
    }
    return {remote};
  }

  // An interface may have an address of each family, and is one path all the same.
  SocketAddresses pathsFrom(const SocketAddress& first, const SocketAddresses& candidates) const {
    SocketAddresses paths{first};
    std::ranges::copy_if(candidates, std::back_inserter(paths), [&](const SocketAddress& other) {
      return striping_.allPaths && other != first && other.family == first.family &&
             (other.family == AF_INET || !other.isLinkLocal());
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
    // A link-local address can be at the other end only of a cable on which we offer one too.
    const auto isOffLink = [&](const SocketAddress& address) {
      return address.isLinkLocal() &&
             std::ranges::none_of(placement_.offered, [&](const SocketAddress& own) {
               return own.isLinkLocal() && own.family == address.family;
             });
    };
    candidates.erase(std::remove_if(candidates.begin() + 1, candidates.end(), isOffLink),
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
