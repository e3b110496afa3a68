#pragma once

#include <future>
#include <mutex>
#include <string>

#include "common/deadline.h"
#include "os/net/socket_address.h"

namespace regloo {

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
  SocketAddresses addresses(Deadline deadline);
  /// Puts an address that worked first.
  void prefer(const SocketAddress& address);
  /// Makes the next call look the name up again, as the server may have moved.
  void forget();

 private:
  const std::string host_;
  const int port_;
  const std::string description_;
  std::mutex mutex_;
  SocketAddresses known_;
  std::shared_future<Resolution> pending_;
  uint32_t pendingGeneration_ = 0;
};

/// Throws gloo::EnforceNotMet unless the port is from `least` to 65535.
void checkPort(int port, int least);

}  // namespace regloo
