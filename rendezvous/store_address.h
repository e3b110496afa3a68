#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <future>
#include <mutex>
#include <string>
#include <vector>

#include "common/deadline.h"

namespace regloo {

/// An IPv4 or IPv6 address with a port.
class SocketAddress {
 public:
  SocketAddress(const sockaddr* address, socklen_t size);
  static SocketAddress wildcard(int family, int port);
  static SocketAddress ofSocket(int fd);

  const sockaddr* get() const { return &address_.any; }
  socklen_t size() const { return family() == AF_INET ? sizeof address_.v4 : sizeof address_.v6; }
  int family() const { return address_.any.sa_family; }

  int port() const {
    return ntohs(family() == AF_INET ? address_.v4.sin_port : address_.v6.sin6_port);
  }
  void setPort(int port);

  /// In digits: no name is ever looked up for an address.
  std::string host() const;
  std::string text() const;
  bool isLoopback() const;
  bool isWildcard() const;

  bool operator==(const SocketAddress& other) const { return text() == other.text(); }

 private:
  SocketAddress() = default;

  union {
    sockaddr_in6 v6;  // The largest comes first, to be zeroed.
    sockaddr_in v4;
    sockaddr any;
  } address_{};
};

/// The host and port of a store's server, and the addresses that they stand for. Thread-safe.
class ServerName {
 public:
  /// `kind` is as in "TCP store".
  ServerName(const char* kind, std::string host, int port);

  const std::string& host() const { return host_; }
  /// As in "the TCP store at node0:29500".
  const std::string& description() const { return description_; }

  /// Throws gloo::StoreUnreachable unless the name resolves by the deadline. A look-up that takes
  /// longer goes on, and serves the next call.
  std::vector<SocketAddress> addresses(Deadline deadline);
  /// Puts an address that worked first.
  void prefer(const SocketAddress& address);
  /// Makes the next call look the name up again, as the server may have moved.
  void forget();

 private:
  struct Answer {
    std::vector<SocketAddress> addresses;
    std::string failure;
  };
  static Answer lookUp(const std::string& host, int port, int flags);

  const std::string host_;
  const int port_;
  const std::string description_;
  std::mutex mutex_;
  std::vector<SocketAddress> known_;
  std::shared_future<Answer> pending_;
  uint32_t pendingGeneration_ = 0;
};

/// Throws gloo::EnforceNotMet unless the port is from `least` to 65535.
void checkPort(int port, int least);

}  // namespace regloo
