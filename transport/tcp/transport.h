#pragma once

#include <memory>

#include "gloo/transport/link.h"
#include "transport/tcp/address.h"

namespace regloo::tcp {

/// Listens on an address from `chooseAddress`, at a port that the kernel picks.
std::unique_ptr<gloo::transport::Transport> makeTransport(const Attr& chosen);

}  // namespace regloo::tcp
