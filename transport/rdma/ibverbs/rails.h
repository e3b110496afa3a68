#pragma once

#include "transport/rdma/ibverbs/ports.h"
#include "transport/rdma/rail.h"

namespace regloo::ibverbs {

/// A rail on each port from `choosePorts`. Throws an IoException if one cannot be set up.
rdma::Rails openRails(const std::vector<Port>& ports);

}  // namespace regloo::ibverbs
