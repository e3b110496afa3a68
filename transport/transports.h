#pragma once

#include <memory>
#include <vector>

#include "gloo/transport/link.h"

namespace regloo {

/// Those of one device, in order of preference.
using Transports = std::vector<std::unique_ptr<gloo::transport::Transport>>;

}  // namespace regloo
