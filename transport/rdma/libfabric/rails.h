#pragma once

#include <string>
#include <vector>

#include "gloo/transport/libfabric/device.h"
#include "transport/rdma/affinity.h"
#include "transport/rdma/rail.h"

namespace regloo::libfabric {

/// Opens an endpoint on each NIC. `interface` is the side channel's, for providers that run over
/// IP. Throws InvalidOperationException if the library, the provider or a NIC is missing, and an
/// IoException if they are there but cannot be set up.
rdma::Rails openRails(const gloo::transport::libfabric::attr& wanted, const std::string& interface,
                      const rdma::Locality& locality = {});

/// The same for EFA, when nobody has asked for it. A release that is unfit for EFA counts as
/// missing.
rdma::Rails openEfaUnasked(const rdma::Locality& locality);

/// What this machine has, for `regloo doctor`.
struct Survey {
  struct Provider {
    std::string name;
    std::vector<std::string> nics;
  };

  std::string builtVersion;
  std::string loadedVersion;
  std::string path;
  std::vector<Provider> providers;  ///< Those that `openRails` could use, the best first.
};

/// Throws InvalidOperationException if the library is missing.
Survey survey();

}  // namespace regloo::libfabric
