#pragma once

#include <memory>
#include <string>

#include "gloo/transport/link.h"
#include "os/descriptor.h"

namespace regloo::tcp {

using Scope = gloo::transport::Transport::Scope;

/// A link over a non-blocking socket, which may still be connecting. Errors name `remote`. It
/// breaks if its other end is another user's, once `scope` rules that out.
std::unique_ptr<gloo::transport::Link> makeLink(Descriptor socket, std::string remote, bool dialled,
                                                std::shared_ptr<const Scope> scope);

/// Throws for an errno value: Unreachable if the network is at fault, else Reset.
[[noreturn]] void throwSocketError(int error, const std::string& remote);

}  // namespace regloo::tcp
