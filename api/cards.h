#pragma once

#include <functional>
#include <optional>
#include <string>

#include "gloo/transport/libfabric/device.h"
#include "transport/fabric/rail.h"
#include "transport/ibverbs/ports.h"
#include "transport/tcp/address.h"
#include "transport/transports.h"

// The transports of a device that has RDMA cards.
namespace regloo {

struct Cards {
  std::string transport;
  /// Throws InvalidOperationException for missing hardware, and IoException if it does not work.
  std::function<fabric::Rails(const tcp::Placement&)> open;
};

/// The port is chosen when they are opened.
Cards ibverbsCards();
Cards ibverbsCardsOn(const ibverbs::Port& port);
Cards libfabricCards(const gloo::transport::libfabric::attr& wanted);
/// What to try unasked. It loads no library on a host that has no card.
std::optional<Cards> bestCards();

/// Which failures to open the cards are kept for the first connection, where the other ranks hear
/// of them too.
enum class Defer : uint8_t { Nothing, Faults, Everything };

Transports cardsAlone(const Cards& cards, const tcp::Placement& placement, Defer defer);
/// With TCP to fall back on, or TCP alone after one warning.
Transports cardsOrTcp(const Cards& cards, const tcp::Placement& placement);

/// Warns, once in a process, that TCP is being used in the place of `transport`.
void warnOfFallback(const std::string& transport, const std::string& cause);

}  // namespace regloo
