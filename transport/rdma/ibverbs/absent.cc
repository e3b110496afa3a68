// Takes the place of this folder's other sources in a build without rdma-core's headers.

#include "transport/rdma/ibverbs/rails.h"

namespace regloo::ibverbs {
namespace {

[[noreturn]] void throwAbsent() {
  throw gloo::InvalidOperationException(
      "This regloo was built without ibverbs. Install rdma-core's headers (libibverbs-dev on "
      "Debian) and build it again");
}

}  // namespace

std::string Gid::describe() const {
  throwAbsent();
}

std::vector<Port> surveyPorts() {
  throwAbsent();
}

std::vector<Port> choosePorts(const gloo::transport::ibverbs::attr& /*wanted*/,
                              const tcp::Placement& /*side*/, const rdma::Locality& /*locality*/) {
  throwAbsent();
}

bool forkIsSafe() {
  throwAbsent();
}

rdma::Rails openRails(const std::vector<Port>& /*ports*/) {
  throwAbsent();
}

}  // namespace regloo::ibverbs
