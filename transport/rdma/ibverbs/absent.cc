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

Port choosePort(const gloo::transport::ibverbs::attr& /*wanted*/) {
  throwAbsent();
}

bool forkIsSafe() {
  throwAbsent();
}

rdma::Rails openRails(const Port& /*port*/) {
  throwAbsent();
}

}  // namespace regloo::ibverbs
