#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/descriptor.h"
#include "transport/tcp/address.h"

namespace regloo::tcp {

constexpr int kStreamSocket = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

/// Why this host cannot listen on an address, or "" if it can.
std::string bindFailure(const SocketAddress& address);

/// Listens at one port on all the bound addresses of a placement.
class Listener {
 public:
  struct Call {
    Descriptor socket;
    SocketAddress from;
  };

  /// Throws an IoException if no port is free.
  explicit Listener(const Placement& placement);

  uint16_t port() const { return port_; }
  /// Readable when a call waits.
  int descriptor() const { return (sockets_.size() == 1 ? sockets_.front() : anySocket_).get(); }
  std::optional<Call> accept();

 private:
  bool tryPort(const Placement& placement, uint16_t port);
  void findPort(const Placement& placement);

  uint16_t port_ = 0;
  std::vector<Descriptor> sockets_;
  Descriptor anySocket_;  // An epoll set, if there are several.
};

}  // namespace regloo::tcp
