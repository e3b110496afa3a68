#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

namespace regloo::test {

/// Makes libfabric's tcp provider look like EFA, and holds its caller to all that EFA or a stricter
/// provider demands: contexts, descriptors, an event queue, no wait object, completions in any
/// order, and FI_EAGAIN at any time. A breach fails the test. Every option gives -92,
/// except on an endpoint for GPUs, which follows `gpuAccess()`.
struct EfaShim {
  std::string interface = "lo";
  int nics = 1;  ///< Named nic0-rdm and so on. Each is also listed in five useless ways.
  size_t mostRegisteredBytes = SIZE_MAX;
  size_t queueSize = 24;
  size_t bytesForEntry = 0;  ///< What an endpoint registers for each entry of its queues.
  int addressVectorResult = 0;
  int eventError = 0;  ///< To be found in the event queue.
};

/// For the rest of this process, which should have one device.
void install(const EfaShim& shim);

struct ShimState {
  /// While it is set, sends fail with this `prov_errno`.
  std::atomic<int> sendError = 0;
  /// How often the latest failure is to be reported again.
  std::atomic<int> repeatedErrors = 0;
  /// So many receives of each NIC never complete, as if a dead peer's messages had matched them.
  std::atomic<int> strandedReceives = 0;

  std::atomic<size_t> registeredBytes = 0;
  std::atomic<int> refusedRegistrations = 0;
  std::atomic<int> refusedOptions = 0;
  std::atomic<int> reorderedCompletions = 0;
  std::atomic<int> nicsThatSent = 0;
};
ShimState& shimState();

}  // namespace regloo::test
