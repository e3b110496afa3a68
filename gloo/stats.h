#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN
namespace regloo_api {

/// What one rank has done with a context. A call counts as waiting from when it is first found
/// unfinished, which takes about 0.2 ms, until it ends. Calls in flight together each count.
struct Stats {
  struct Calls {
    std::string name;  ///< A collective, such as "allreduce"; or "send" or "recv".
    uint64_t calls;
    uint64_t bytes;  ///< Of the larger of each call's two buffers.
    std::chrono::nanoseconds waited;
  };
  struct Peer {
    int rank;
    std::string transport;
    uint64_t transfers;  ///< Messages, and the steps of collectives, in either direction.
    uint64_t bytesSent;  ///< Before any packing.
    uint64_t bytesReceived;
    std::chrono::nanoseconds waited;  ///< For this rank, which may have been waiting for another.
  };

  std::vector<Calls> calls;  ///< Of the kinds that have been made.
  std::vector<Peer> peers;   ///< Of the ranks that data has been exchanged with or awaited from.
};

}  // namespace regloo_api
GLOO_NAMESPACE_END
