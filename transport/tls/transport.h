#pragma once

#include <memory>

#include "gloo/transport/link.h"
#include "transport/tls/credentials.h"

namespace regloo::tls {

/// Encrypts every link of `plain`, whose addresses and routes it keeps.
std::unique_ptr<gloo::transport::Transport> makeTransport(
    std::unique_ptr<gloo::transport::Transport> plain, Credentials credentials);

}  // namespace regloo::tls
