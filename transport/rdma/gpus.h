#pragma once

#include <map>

#include "transport/rdma/completion_poller.h"

namespace regloo::rdma {

/// Registers the memory with the first rail, and has that copy a part of it to another. Throws
/// unless the bytes arrive intact.
void probeGpu(CompletionPoller& poller, GpuMemory& memory);

/// Which GPUs' memory the first rail of a poller has been shown to read and write.
class Gpus {
 public:
  Gpus();

  /// The first call for each `memory` runs the probe.
  bool reaches(CompletionPoller& poller, GpuMemory& memory);

 private:
  bool allowed_;
  std::map<const GpuMemory*, bool> verdicts_;
};

}  // namespace regloo::rdma
