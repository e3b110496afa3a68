#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "transport/rdma/ibverbs/library.h"

namespace regloo::test {

/// Stands between the library and a real NIC, in a forked rank. It counts, injects faults, and
/// imposes what hardware does and Soft-RoCE does not: a send slot comes back only when its
/// completion is polled, and little can be sent inline. A breach fails the test.
struct VerbsShim {
  /// Before the first NIC is opened.
  static VerbsShim& install();

  uint32_t mostMessageBytes = UINT32_MAX;
  size_t mostRegisteredBytes = SIZE_MAX;
  std::vector<ibv_gid_entry> gids;  ///< If any, they replace the NIC's.
  bool hidesNics = false;
  bool losesPackets = false;
  /// The next send completes with this, and with an opcode that makes no sense.
  std::atomic<ibv_wc_status> nextStatus = IBV_WC_SUCCESS;
  /// Before that, the connection reports its last shared receive, as a NIC's does when it fails.
  std::atomic<bool> reportsLastReceive = false;
  /// While it is set, one-sided requests are held back.
  std::atomic<bool> holdsMoves = false;

  /// So many attempts to connect are still to time out.
  std::atomic<int> resolutionTimeouts = 0;

  /// What has been sent, written or read through a NIC.
  static size_t bytesOn(const std::string& nic);

  struct Counts {
    std::atomic<size_t> sends, inlineSends, sentBytes, moves, movedBytes, polls;
    std::atomic<size_t> signalledSends, registrationsMade;
    std::atomic<size_t> registeredBytes, registrations, remoteRegistrations;  ///< At present.
    std::atomic<size_t> peakRegisteredBytes;
    std::atomic<int> pathMtu, serviceLevel, relaxedRegistrations;
  } counts{};
};

}  // namespace regloo::test
