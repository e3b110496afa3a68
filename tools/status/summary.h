#pragma once

#include <optional>
#include <vector>

#include "gloo/status.h"

namespace regloo::tools::status {

/// What follows from the answers of all ranks together.
struct Summary {
  explicit Summary(const gloo::JobStatus& job);

  std::vector<int> silent;
  /// Those that others wait for, directly or not, and that wait for nobody themselves.
  std::vector<int> awaited;
  /// The one that has waited far less in collectives than the rest, if there is one.
  std::optional<int> usuallyLast;
};

}  // namespace regloo::tools::status
