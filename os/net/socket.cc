#include "os/net/socket.h"

#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <array>
#include <cerrno>

namespace regloo {
namespace {

size_t queueLength(int socket, unsigned long queue) {
  int bytes = 0;
  ::ioctl(socket, queue, &bytes);
  return bytes;
}

}  // namespace

bool kindIsRefused() {
  return errno == EAFNOSUPPORT || errno == EPROTONOSUPPORT || errno == EPERM || errno == EACCES ||
         errno == ENOSYS;
}

bool hasFamily(int family) {
  const int fd = ::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0 && kindIsRefused()) {
    return false;
  }
  const Descriptor probe(fd, "socket");
  return true;
}

int acceptSocket(int listener, SocketAddress::Native* from) {
  return ::accept4(listener, from != nullptr ? from->get() : nullptr,
                   from != nullptr ? &from->size : nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

void bindWithoutPort(int socket) {
  const int on = 1;
  ::setsockopt(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
}

std::optional<uid_t> userOfUnixPeer(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return std::nullopt;
  }
  return peer.uid;
}

bool hasHungUp(int socket) {
  pollfd request{socket, POLLRDHUP, 0};
  return ::poll(&request, 1, 0) == 1;
}

size_t unreadBytes(int socket) {
  return queueLength(socket, SIOCINQ);
}

size_t unsentBytes(int socket) {
  return queueLength(socket, SIOCOUTQNSD);
}

size_t unacknowledgedBytes(int socket) {
  return queueLength(socket, SIOCOUTQ);
}

size_t bytesQueuedForNic(int socket) {
  std::array<uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t size = sizeof memory;
  ::getsockopt(socket, SOL_SOCKET, SO_MEMINFO, memory.data(), &size);
  return memory[SK_MEMINFO_WMEM_ALLOC];
}

void setWritableOnlyWhenSent(int socket, bool on) {
  const int lowWater = on ? 1 : 0;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &lowWater, sizeof lowWater);
}

}  // namespace regloo
