#include "rendezvous/store/store_connection.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>

#include "os/net/socket.h"

namespace regloo {
namespace {

constexpr std::chrono::microseconds kTimeForAByte{1};

/// Looks at least once, even past the deadline.
bool becomesReady(int fd, short event, Deadline deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd entry{fd, event, 0};
    if (::poll(&entry, 1, std::clamp<int64_t>(left.count(), 0, INT32_MAX)) > 0) {
      return true;
    }
    if (left.count() <= 0) {
      return false;
    }
  }
}

}  // namespace

StoreConnection::StoreConnection(ServerName& server, Clock::duration patience)
    : server_(server), deadline_(Clock::now() + kAttemptTime) {
  const Deadline connectBy = Clock::now() + patience;
  const auto addresses = server.addresses(connectBy);
  std::string tried;
  auto untried = std::ssize(addresses);
  for (const SocketAddress& address : addresses) {
    const auto now = Clock::now();
    const int error = connectTo(address, now + (connectBy - now) / untried--);
    if (error == 0) {
      server.prefer(address);
      return;
    }
    tried += gloo::MakeString(tried.empty() ? "" : "; ", address.host(), ": ", errnoText(error));
  }
  server.forget();
  throw gloo::StoreUnreachable(
      gloo::MakeString("Cannot connect to ", server.description(), " (", tried,
                       "). Check that its server runs there, and that no firewall is in the way."));
}

int StoreConnection::connectTo(const SocketAddress& address, Deadline deadline) {
  const int made = ::socket(address.family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (made < 0 && kindIsRefused()) {
    return errno;
  }
  socket_ = Descriptor(made, "socket");
  const int fd = socket_.get();
  // The port that the kernel picks for this end may be the one that a server is about to bind.
  setSocketOption(socket_, SOL_SOCKET, SO_REUSEADDR, 1);
  auto native = address.native();
  if (::connect(fd, native.get(), native.size) != 0 && errno != EINPROGRESS) {
    return errno;
  }
  if (!becomesReady(fd, POLLOUT, deadline)) {
    return ETIMEDOUT;
  }
  int error = 0;
  socklen_t size = sizeof error;
  if (::getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) != 0) {
    throwSystemError("getsockopt");
  }
  if (error != 0) {
    return error;
  }
  // While nothing listens on a local port, a socket that is given that port connects to itself.
  if (SocketAddress::ofSocket(socket_) == address) {
    return ECONNREFUSED;
  }
  const timeval limit{kAttemptTime.count(), 0};
  setSocketOption(socket_, SOL_SOCKET, SO_RCVTIMEO, limit);
  setSocketOption(socket_, SOL_SOCKET, SO_SNDTIMEO, limit);
  setSocketOption(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  return ::fcntl(fd, F_SETFL, 0) == 0 ? 0 : errno;
}

void StoreConnection::send(std::string_view bytes) {
  while (!bytes.empty()) {
    bytes.remove_prefix(account(
        ::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL), POLLOUT));
  }
}

size_t StoreConnection::receiveSome(std::span<char> room) {
  size_t size = 0;
  while (size == 0) {
    size = account(::recv(socket_.get(), room.data(), room.size(), MSG_DONTWAIT), POLLIN);
  }
  return size;
}

size_t StoreConnection::account(ssize_t result, short event) {
  if (result > 0) {
    deadline_ += result * kTimeForAByte;
    return result;
  }
  if (result == 0) {
    fail("it closed the connection");
  }
  if (!wouldBlock()) {
    fail(errnoText(errno));
  }
  if (!becomesReady(socket_.get(), event, deadline_)) {
    fail("it did not answer in time");
  }
  return 0;
}

bool StoreConnection::isSpoilt() const {
  return becomesReady(socket_.get(), POLLIN, Clock::now());
}

void StoreConnection::fail(const std::string& cause) const {
  ::shutdown(socket_.get(), SHUT_RDWR);  // A late answer must not pass for the next request's.
  throw gloo::StoreUnreachable(gloo::MakeString(
      "Lost contact with ", server_.description(), ": ", cause,
      ". Its server may have stopped or be overloaded, or another program may have that port."));
}

}  // namespace regloo
