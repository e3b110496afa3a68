#include "rendezvous/store/tcp/listeners.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <strings.h>

#include <algorithm>
#include <cerrno>

#include "gloo/common/utils.h"
#include "os/net/socket.h"
#include "rendezvous/store/store_connection.h"

namespace regloo::tcp_store {
namespace {

constexpr size_t kMaxListeners = 4;
constexpr int kBacklog = 4096;  // Where all but a few ranks wait their turn.
constexpr int kSecondsToSpeak = 3;

bool sameFirstLabel(const std::string& first, const std::string& second) {
  return ::strcasecmp(first.substr(0, first.find('.')).c_str(),
                      second.substr(0, second.find('.')).c_str()) == 0;
}

/// Many systems map their own name to loopback, Debian to 127.0.1.1. Other hosts know that name
/// by another address, and there is no telling which.
bool isOwnNameOnLoopback(const std::string& host, const SocketAddresses& addresses) {
  if (in_addr ignored{};
      ::inet_aton(host.c_str(), &ignored) != 0 || sameFirstLabel(host, "localhost")) {
    return false;
  }
  const bool isOwn = sameFirstLabel(host, gloo::getHostname());
  return std::ranges::any_of(addresses, [&](const SocketAddress& address) {
    return (isOwn && address.isLoopback()) || address.host() == "127.0.1.1";
  });
}

/// Returns 0 or an errno value.
int addListener(std::vector<Descriptor>& sockets, const SocketAddress& address, bool bothFamilies) {
  const int fd = ::socket(address.family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0 && kindIsRefused()) {
    return EADDRNOTAVAIL;
  }
  Descriptor socket(fd, "socket");
  setSocketOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  setSocketOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // Clients speak first, so a connection that is silent can stay in the kernel and take no room.
  // Some sandboxes lack this option, and the store works without it.
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &kSecondsToSpeak,
               sizeof kSecondsToSpeak);
  if (address.family == AF_INET6) {
    setSocketOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, bothFamilies ? 0 : 1);
  }
  auto native = address.native();
  if (::bind(socket.get(), native.get(), native.size) != 0 ||
      ::listen(socket.get(), kBacklog) != 0) {
    return errno;
  }
  sockets.push_back(std::move(socket));
  return 0;
}

}  // namespace

Listeners listenEverywhere(uint16_t port) {
  Listeners result;
  result.error = addListener(result.sockets, {AF_INET6, {}, port}, true);
  if (result.error == EADDRNOTAVAIL) {
    result.error = addListener(result.sockets, {AF_INET, {}, port}, false);
  }
  return result;
}

Listeners listenAt(ServerName& name) {
  const auto addresses = name.addresses(Clock::now() + kAttemptTime);
  uint16_t port = addresses.front().port;
  if (isOwnNameOnLoopback(name.host(), addresses)) {
    return listenEverywhere(port);
  }
  Listeners result;
  for (SocketAddress address : addresses) {
    address.port = port;
    const int error = addListener(result.sockets, address, false);
    if (error == 0) {
      port = SocketAddress::ofSocket(result.sockets.back()).port;
    } else if (error != EADDRNOTAVAIL && error != EINVAL) {  // EINVAL: link-local, with no scope.
      return {{}, error};
    }
    if (result.sockets.size() == kMaxListeners) {
      break;
    }
  }
  result.error = result.sockets.empty() ? EADDRNOTAVAIL : 0;
  return result;
}

void throwCannotListen(const ServerName& name, int error) {
  throw gloo::IoException(gloo::MakeString(
      "Cannot listen for ", name.description(), " on ", gloo::getHostname(), ": ", errnoText(error),
      error == EADDRNOTAVAIL ? ". Give a name or an address of this machine."
                             : ". Choose a free port from 1024 up."));
}

}  // namespace regloo::tcp_store
