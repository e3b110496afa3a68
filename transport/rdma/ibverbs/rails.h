#pragma once

#include "transport/rdma/ibverbs/ports.h"
#include "transport/rdma/rail.h"

namespace regloo::ibverbs {

/// One rail, on a port from `choosePort`. Throws an IoException if it cannot be set up.
rdma::Rails openRails(const Port& port);

}  // namespace regloo::ibverbs
