#pragma once

#include <map>

#include "transport/rdma/completion_poller.h"

namespace regloo::rdma {

/// Registers the memory with one of the rails, and has that copy a part of it to another. Throws
/// unless the bytes arrive intact.
void probeGpu(CompletionPoller& poller, Rail& rail, GpuMemory& memory);

/// Which GPUs' memory every rail of a poller has been shown to read and write.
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
