#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <string>
#include <system_error>

namespace regloo::test {

/// A port of 127.0.0.1 that refuses connections, and that the kernel gives to nobody else. A server
/// that sets SO_REUSEADDR can listen on it, stop, and listen again.
class ReservedPort {
 public:
  using Connection = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  ReservedPort() {
    const int yes = 1;
    sockaddr_in address = socketAddress();
    socklen_t size = sizeof address;
    if (::setsockopt(fd_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
        ::bind(fd_, reinterpret_cast<sockaddr*>(&address), size) != 0 ||
        ::getsockname(fd_, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
      throw std::system_error(errno, std::generic_category(), "reserving a port");
    }
    number_ = ntohs(address.sin_port);
  }
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;
  ~ReservedPort() { ::close(fd_); }

  int number() const { return number_; }
  std::string address() const { return "127.0.0.1:" + std::to_string(number_); }
  /// For a test that plays the server itself.
  int descriptor() const { return fd_; }

  /// Null if nothing listens.
  Connection dial() const {
    Connection connection(::fdopen(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "r+"),
                          std::fclose);
    const sockaddr_in address = socketAddress();
    if (::connect(::fileno(connection.get()), reinterpret_cast<const sockaddr*>(&address),
                  sizeof address) != 0) {
      connection.reset();
    }
    return connection;
  }

 private:
  sockaddr_in socketAddress() const {
    return {AF_INET, htons(number_), {htonl(INADDR_LOOPBACK)}, {}};
  }

  int fd_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  int number_ = 0;
};

}  // namespace regloo::test
