#pragma once

#include <algorithm>
#include <vector>

#include "cuda/pool.h"
#include "cuda/queues/work_queue.h"

namespace regloo::gpu {

/// What the parts of one operation share.
struct Resources {
  /// `path` must be a literal.
  void note(const char* path) {
    if (std::ranges::find(paths, path) == paths.end()) {
      paths.push_back(path);
    }
  }

  cuda::Gpu& gpu;
  cuda::WorkQueue& queue;
  std::shared_ptr<cuda::Pool> pool;  ///< Null if it needs none, or the GPU had no room.
  std::vector<const char*> paths{};
};

}  // namespace regloo::gpu
