#pragma once

#include <sys/types.h>

#include <optional>

#include "os/descriptor.h"

namespace regloo {

/// The user who owns the other end of a connected socket. Nothing if that end is on another host.
std::optional<uid_t> ownerOfOtherEnd(const Descriptor& socket);

}  // namespace regloo
