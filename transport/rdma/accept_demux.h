#pragma once

#include "transport/rdma/link.h"

namespace regloo::rdma {

/// An accepted socket whose first byte decides what it is: the side channel of an RDMA link, or a
/// link of the transport `socketName` in its own right.
std::unique_ptr<Link> makeAcceptDemux(Site& site, std::unique_ptr<Link> socket,
                                      std::string socketName);

}  // namespace regloo::rdma
