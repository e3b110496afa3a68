// Takes the place of this folder's other sources in a build without libfabric's headers.

#include "transport/rdma/libfabric/rails.h"

namespace regloo::libfabric {

Survey survey() {
  throw gloo::InvalidOperationException(
      "This regloo was built without libfabric. Install its headers (libfabric-dev on Debian) and "
      "build it again");
}

rdma::Rails openRails(const gloo::transport::libfabric::attr& /*wanted*/,
                      const std::string& /*interface*/, const rdma::Locality& /*locality*/) {
  survey();
  return {};
}

rdma::Rails openEfaUnasked(const rdma::Locality& /*locality*/) {
  return openRails({}, "");
}

}  // namespace regloo::libfabric
