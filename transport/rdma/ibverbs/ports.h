#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "gloo/transport/ibverbs/device.h"
#include "transport/rdma/affinity.h"
#include "transport/tcp/address.h"

// What NICs there are, and which to use.
namespace regloo::ibverbs {

struct Gid {
  /// From the least to the most likely to reach another host.
  enum Reach : uint8_t { kRoceV1, kLinkLocal, kIpv6, kIpv4, kInfiniBand };

  int index = 0;
  Reach reach = kRoceV1;
  std::array<uint8_t, 16> bytes{};

  bool isRoutable() const { return reach > kLinkLocal; }
  /// What it is on RoCE v2.
  SocketAddress address() const;
  /// "GID 3 (::ffff:10.0.0.1, RoCE v2)".
  std::string describe() const;
};

struct Port {
  std::string nic;
  int number = 0;
  std::string problem;  ///< Why it cannot be used, if it cannot.
  bool roce = false;
  bool needsGlobalRoute = false;
  uint16_t lid = 0;
  double rate = 0;
  uint32_t mtuBytes = 0;
  uint32_t mostMessageBytes = 0;
  int mostCompletions = 0;  ///< In one queue.
  std::vector<Gid> gids;    ///< The best first. A usable port has at least one.

  std::string name() const { return nic + ":" + std::to_string(number); }
};

/// Every port, by the name of its NIC. A NIC that cannot be opened has one, numbered 0. Throws
/// InvalidOperationException if the library is missing.
std::vector<Port> surveyPorts();

/// Follows `wanted` and, where it leaves a choice, the settings, and then takes the nearest of the
/// fastest ports. In each, the GID to use comes first: if it can, that of the side channel's
/// address. Throws InvalidOperationException, with what there is, if nothing fits.
std::vector<Port> choosePorts(const gloo::transport::ibverbs::attr& wanted,
                              const tcp::Placement& side = {}, const rdma::Locality& locality = {});

/// Whether registered memory survives a fork: the kernel copies it, or RDMAV_FORK_SAFE hides it.
/// Throws like `surveyPorts`.
bool forkIsSafe();

}  // namespace regloo::ibverbs
