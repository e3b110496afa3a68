#pragma once

#include <string>
#include <vector>

#include "gloo/transport/libfabric/device.h"
#include "transport/rdma/affinity.h"
#include "transport/rdma/libfabric/library.h"

// What providers and NICs there are, and which to use.
namespace regloo::libfabric {

struct Nic {
  Info info;

  /// With its utility layer, if it has one: "efa", or "verbs;ofi_rxm".
  std::string provider() const { return info->fabric_attr->prov_name; }
  std::string coreProvider() const { return provider().substr(0, provider().find(';')); }
  std::string domain() const { return info->domain_attr->name; }
  /// The kernel's name for it.
  std::string device() const;
  std::string name() const { return "provider " + provider() + " on " + domain(); }
  bool isEfa() const { return provider() == "efa"; }
  /// Whether it is merely one of the kernel's network interfaces.
  bool isInterface() const;
  /// Shortens its queues to this many receives, and a quarter as many sends.
  void limitQueues(size_t receives) const;
};

/// The NICs of one provider, each once. There is at least one.
using Nics = std::vector<Nic>;

/// The best first.
std::vector<Nics> surveyProviders();

/// Follows `wanted` and, where it leaves a choice, the settings. Throws InvalidOperationException,
/// with what there is, if nothing fits.
Nics chooseNics(const gloo::transport::libfabric::attr& wanted, const std::string& interface,
                const rdma::Locality& locality);

/// The same NIC, as it is for writes between the memory of GPUs. Throws an IoException if the
/// provider has none.
Nic forGpus(const Nic& nic);
/// Likewise for reads of host memory.
Nic forReads(const Nic& nic);

}  // namespace regloo::libfabric
