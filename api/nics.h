#pragma once

#include <functional>
#include <optional>
#include <string>

#include "gloo/transport/libfabric/device.h"
#include "transport/rdma/ibverbs/ports.h"
#include "transport/rdma/rail.h"
#include "transport/tcp/address.h"
#include "transport/transports.h"

// The transports of a device that has RDMA NICs.
namespace regloo {

struct Nics {
  std::string transport;
  /// Throws InvalidOperationException for missing hardware, and IoException if it does not work.
  std::function<rdma::Rails(const tcp::Placement&)> open;
};

/// The port is chosen when they are opened.
Nics ibverbsNics();
Nics ibverbsNicsOn(const ibverbs::Port& port);
Nics libfabricNics(const gloo::transport::libfabric::attr& wanted);
/// What to try unasked. It loads no library on a host that has no NIC.
std::optional<Nics> bestNics();

/// Which failures to open the NICs are kept for the first connection, where the other ranks hear
/// of them too.
enum class Defer : uint8_t { Nothing, Faults, Everything };

Transports nicsAlone(const Nics& nics, const tcp::Placement& placement, Defer defer);
/// With TCP to fall back on, or TCP alone after one warning.
Transports nicsOrTcp(const Nics& nics, const tcp::Placement& placement);

/// Warns, once in a process, that TCP is being used in the place of `transport`.
void warnOfFallback(const std::string& transport, const std::string& cause);

}  // namespace regloo
