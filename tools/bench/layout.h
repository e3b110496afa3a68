#pragma once

#include <cstddef>
#include <vector>

#include "gloo/call.h"
#include "tools/bench/workload.h"

namespace regloo::tools {

/// One rank's buffers for a collective, as `gloo::CollectiveKind` describes them.
struct Layout {
  std::byte* input = nullptr;
  std::byte* output = nullptr;
  size_t inputCount = 0;
  size_t outputCount = 0;
  /// The length of each rank's block. An all-to-all receives as much from a rank as it sends to it.
  std::vector<size_t> blocks;
};

/// Allocates the buffers, and tells the workload what they hold before and after a call.
Layout layOut(Workload& workload, gloo::CollectiveKind collective);

}  // namespace regloo::tools
