#pragma once

#include "transport/fabric/link.h"

namespace regloo::fabric {

/// An accepted socket whose first byte decides what it is: the side channel of a fabric link, or a
/// link of the transport `socketName` in its own right.
std::unique_ptr<Link> makeAcceptDemux(Site& site, std::unique_ptr<Link> socket,
                                      std::string socketName);

}  // namespace regloo::fabric
