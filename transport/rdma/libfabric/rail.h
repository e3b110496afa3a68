#pragma once

#include "transport/rdma/libfabric/nics.h"
#include "transport/rdma/rail.h"

namespace regloo::libfabric {

/// Opens one of `rails` NICs. Throws an IoException that names it.
std::unique_ptr<rdma::Rail> openRail(Nic nic, size_t rails);

}  // namespace regloo::libfabric
