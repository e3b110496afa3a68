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

/// The NICs are chosen when they are opened.
Nics ibverbsNics(const gloo::transport::ibverbs::attr& wanted = {});
Nics libfabricNics(const gloo::transport::libfabric::attr& wanted);
/// Of the calling thread.
rdma::Locality findLocality();
/// What to try unasked. It loads no library on a host that has no NIC.
std::optional<Nics> bestNics(const Sysfs& sysfs = Sysfs());

/// Which failures to open the NICs are kept for the first connection, where the other ranks hear
/// of them too.
enum class Defer : uint8_t { Nothing, Faults, Everything };

Transports nicsAlone(const Nics& nics, const tcp::Placement& placement, Defer defer);
/// With TCP to fall back on, or TCP alone after one warning.
Transports nicsOrTcp(const Nics& nics, const tcp::Placement& placement);

/// Warns, once in a process, that TCP is being used in the place of `transport`.
void warnOfFallback(const std::string& transport, const std::string& cause);

}  // namespace regloo
