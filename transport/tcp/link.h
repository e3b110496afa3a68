#pragma once

#include <memory>
#include <string>

#include "common/descriptor.h"
#include "gloo/transport/link.h"

namespace regloo::tcp {

/// A link over a non-blocking socket, which may still be connecting. Errors name `remote`.
std::unique_ptr<gloo::transport::Link> makeLink(Descriptor socket, std::string remote,
                                                bool dialled);

/// Throws for an errno value: Unreachable if the network is at fault, else an IoException.
[[noreturn]] void throwSocketError(int error, const std::string& remote);

}  // namespace regloo::tcp
