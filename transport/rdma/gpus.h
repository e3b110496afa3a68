#pragma once

#include <map>

#include "transport/rdma/completion_poller.h"

namespace regloo::rdma {

/// Registers the memory with one of the rails, and has that copy a part of it to another. Throws
/// unless the bytes arrive intact.
void probeGpu(CompletionPoller& poller, Rail& rail, GpuMemory& memory, const Unlocked& unlocked);

/// Which GPUs' memory every rail of a poller has been shown to read and write.
class Gpus {
 public:
  Gpus();

  /// Later calls for the same `memory` repeat the first one's verdict.
  bool probe(CompletionPoller& poller, GpuMemory& memory, const Unlocked& unlocked);
  bool reaches(const GpuMemory& memory) const;

 private:
  bool allowed_;
  std::map<const GpuMemory*, bool> verdicts_;
};

}  // namespace regloo::rdma
