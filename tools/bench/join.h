#pragma once

#include <memory>

#include "gloo/context.h"
#include "tools/bench/settings.h"

namespace regloo::tools {

/// Puts the flags that describe the device into the environment, where the library reads them.
void exportDeviceFlags(const BenchSettings& settings);

/// Connects to the other ranks, as the settings or else the launcher say.
std::shared_ptr<gloo::Context> joinRanks(const BenchSettings& settings);

}  // namespace regloo::tools
