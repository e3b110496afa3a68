#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/aligned_buffer.h"
#include "common/list.h"
#include "common/settings.h"
#include "engine/base/budget.h"
#include "engine/base/out_of_memory.h"
#include "engine/base/spin_backoff.h"
#include "engine/net/rma/rma_memory.h"
#include "gloo/transport/link.h"
#include "kernels/workers.h"

namespace regloo {

class Peer;

/// What the connections of one engine share.
struct NetState {
  List<Peer> watched;    ///< Peers to read from, write to or flush.
  List<Peer> suspended;  ///< Those that have just been suspended, and are to be dialled again.
  List<Peer> keeping;    ///< Those whose links keep bytes for sending again.

  bool moved = false;         ///< The present pass has achieved something.
  bool peerLost = false;      ///< Operations have yet to hear of it.
  bool batching = false;      ///< Several operations are running, and may share writes.
  std::string acceptFailure;  ///< Why callers have been kept waiting for long, if they are.
  OutOfMemoryLatch oom;
  WaitPolicy waiting;
  const Workers::Lease workers;
  RmaMemory rmaMemory;
  AlignedBuffer packed;  ///< For the frame that is being sent.

  /// Links to close once nobody sleeps on them.
  std::vector<std::unique_ptr<gloo::transport::Link>> retired;
  size_t openLinks = 0;
  /// Takes note of a new link, so that `retire` will need no memory.
  std::unique_ptr<gloo::transport::Link> track(std::unique_ptr<gloo::transport::Link> link) {
    if (link) {
      retired.reserve(retired.size() + openLinks + 1);
      openLinks++;
    }
    return link;
  }
  void retire(std::unique_ptr<gloo::transport::Link>&& link) {
    if (link) {
      retired.push_back(std::move(link));
      openLinks--;
    }
    moved = true;
  }

  Budget credit{size_t{4} << 20, 8, size_t{2} << 10};    ///< For data sent unasked, by peer.
  Budget windows{size_t{4} << 20, 2, size_t{16} << 10};  ///< For grants, by stream.
  const bool cudaIpc = readSwitch(kCudaIpcSetting).value_or(true);

  /// An id for each byte of a message that several peers get: see Link::send.
  uint64_t takeBodyIds(size_t bytes) { return std::exchange(nextBodyId, nextBodyId + bytes); }
  uint64_t nextBodyId = 1;
};

}  // namespace regloo
