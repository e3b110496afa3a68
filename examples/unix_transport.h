#pragma once

// A whole transport: Unix stream sockets. It only moves bytes. The library adds framing, matching,
// flow control, timeouts and threads.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "gloo/transport/link.h"

namespace example {

using gloo::transport::ByteSpan;
using gloo::transport::Link;

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

inline ssize_t checked(ssize_t result, const char* call) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), call);
  }
  return result;
}

inline bool wouldBlock(ssize_t result) {
  return result < 0 && errno == EAGAIN;
}

class Socket {
 public:
  Socket() : Socket(::socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0)) {}
  explicit Socket(int fd) : fd_(static_cast<int>(checked(fd, "opening a socket"))) {}
  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Socket() {
    if (fd_ >= 0) {
      ::close(fd_);
    }
  }

  int fd() const { return fd_; }

 private:
  int fd_;
};

class UnixLink final : public Link {
 public:
  explicit UnixLink(Socket socket) : socket_(std::move(socket)) {}

  size_t send(ByteSpan head, ByteSpan body, uint64_t /*bodyId*/) override {
    std::array<iovec, 2> parts{
        {{const_cast<char*>(head.data), head.size}, {const_cast<char*>(body.data), body.size}}};
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    const ssize_t sent = ::sendmsg(socket_.fd(), &message, MSG_NOSIGNAL);
    return wouldBlock(sent) ? 0 : checked(sent, "sendmsg");
  }

  ByteSpan peek(size_t /*wanted*/) override {
    if (arrived_.size == 0) {
      const ssize_t got = ::recv(socket_.fd(), buffer_.data(), buffer_.size(), 0);
      if (got == 0) {
        throw std::runtime_error("the peer closed its socket");
      }
      arrived_.size = wouldBlock(got) ? 0 : checked(got, "recv");
      arrived_.data = buffer_.data();
    }
    return arrived_;
  }

  void release(size_t size) override { arrived_ = {arrived_.data + size, arrived_.size - size}; }

  pollfd arm(bool sending) override {
    return {socket_.fd(), static_cast<short>(sending ? POLLIN | POLLOUT : POLLIN), 0};
  }

 private:
  Socket socket_;
  std::vector<char> buffer_ = std::vector<char>(64 * 1024);
  ByteSpan arrived_{};
};

class UnixTransport final : public gloo::transport::Transport {
 public:
  // Given only a family, Linux picks a free name, which any process on this host may dial.
  UnixTransport() {
    sockaddr_un own{};
    own.sun_family = AF_UNIX;
    auto* const name = reinterpret_cast<sockaddr*>(&own);
    socklen_t size = sizeof own;
    checked(::bind(listener_.fd(), name, sizeof own.sun_family), "bind");
    checked(::listen(listener_.fd(), SOMAXCONN), "listen");
    checked(::getsockname(listener_.fd(), name, &size), "getsockname");
    const auto* const bytes = reinterpret_cast<const char*>(&own);
    address_.assign(bytes, bytes + size);
  }

  std::string name() const override { return "unix"; }
  std::vector<char> address() const override { return address_; }
  int descriptor() const override { return listener_.fd(); }

  // Unlike TCP, a Unix socket is connected as soon as the listener has queued it.
  std::unique_ptr<Link> dial(const std::vector<char>& address) override {
    Socket socket;
    const auto* const name = reinterpret_cast<const sockaddr*>(address.data());
    checked(::connect(socket.fd(), name, address.size()), "connect");
    return std::make_unique<UnixLink>(std::move(socket));
  }

  std::unique_ptr<Link> accept() override {
    const int fd = ::accept4(listener_.fd(), nullptr, nullptr, kSocketFlags);
    return wouldBlock(fd) ? nullptr : std::make_unique<UnixLink>(Socket(fd));
  }

 private:
  Socket listener_;
  std::vector<char> address_;
};

}  // namespace example
