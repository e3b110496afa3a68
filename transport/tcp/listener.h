#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/poll_set.h"
#include "transport/tcp/address.h"

namespace regloo::tcp {

constexpr int kStreamSocket = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

/// Why this host cannot listen on an address, or "" if it can.
std::string bindFailure(const SocketAddress& address);

/// Listens on loopback for as long as it lives, and on the other bound addresses of a placement
/// only while it is open to the network. The two have separate ports, so that opening and closing
/// never turns away a call from this host.
class Listener {
 public:
  struct Call {
    Descriptor socket;
    SocketAddress from;
  };

  /// This and `openToNetwork` throw an IoException if no port is free.
  explicit Listener(const Placement& placement);

  void openToNetwork();
  void closeToNetwork() noexcept { network_.sockets.clear(); }

  /// With their ports, the likeliest first.
  SocketAddresses addresses() const;
  /// Readable when a call waits.
  int descriptor() const;
  std::optional<Call> accept();

 private:
  /// Addresses that are listened on at one port.
  struct Binding {
    SocketAddresses addresses;
    uint16_t port = 0;
    std::vector<Descriptor> sockets;
  };

  void listen(Binding& binding, PortRange ports);
  bool isStorePort(uint16_t port) const;
  bool tryPort(Binding& binding, uint16_t port) const;

  const Placement& placement_;
  Binding loopback_;
  Binding network_;
  std::optional<PollSet> anySocket_;  // If there can be several.
};

}  // namespace regloo::tcp
