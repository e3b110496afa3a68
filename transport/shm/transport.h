#pragma once

#include <memory>

#include "gloo/transport/link.h"

namespace regloo::shm {

constexpr const char* kName = "shm";

/// Reaches devices of the same user on the same host. Throws if the kernel has no memory to share.
std::unique_ptr<gloo::transport::Transport> makeTransport();

}  // namespace regloo::shm
