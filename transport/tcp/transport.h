#pragma once

#include <memory>

#include "gloo/transport/link.h"
#include "transport/striped/link.h"
#include "transport/tcp/address.h"

namespace regloo::tcp {

/// Listens where `chooseAddress` has said, as far as its scope allows. It and `setScope` throw an
/// IoException if no port is free.
std::unique_ptr<gloo::transport::Transport> makeTransport(const Placement& placement,
                                                          const striped::Options& striping = {});

}  // namespace regloo::tcp
