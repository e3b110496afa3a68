#pragma once

#include <optional>

#include "transport/rdma/ibverbs/library.h"
#include "transport/rdma/ibverbs/ports.h"
#include "transport/rdma/rail.h"

namespace regloo::ibverbs {

/// Pieces of one-sided moves that a NIC has under way, at most.
constexpr size_t kMostPieces = 128;

/// Lets a NIC's writes pass each other on their way to memory, which is much faster in a virtual
/// machine. A later completion still follows them all. Kernels that lack it ignore it.
constexpr int kRelaxedOrdering = IBV_ACCESS_RELAXED_ORDERING;

/// What all connections through one port share. Completions of every kind go to one queue, which
/// has room for all that can be under way.
class Nic {
 public:
  /// It is one of `rails`.
  Nic(Port chosen, size_t rails);

  /// Throws an IoException for a call that has failed.
  [[noreturn]] void fail(const char* call, int error, const std::string& advice = {}) const;
  template <typename T>
  Owned<T> own(T* made, const char* call) const {
    if (made == nullptr) {
      fail(call, errno);
    }
    return Owned<T>(made);
  }

  /// Registers it until the NIC closes: by its dmabuf, or else through a peer memory module.
  void enrol(const rdma::GpuMemory::Extent& extent);
  /// The registration of an enrolled range, or null.
  const ibv_mr* findEnrolled(const char* data, size_t size) const;

  const Port port;
  const uint16_t partitionIndex;
  const uint8_t trafficClass;
  const uint8_t serviceLevel;
  const bool survivesFork = forkIsSafe();  ///< Asking the kernel takes a netlink socket.
  // In the order of their making.
  Owned<ibv_context> context;
  Owned<ibv_pd> domain;
  std::optional<rdma::Pool> pool;
  Owned<ibv_mr> poolRegion;
  Owned<ibv_comp_channel> channel;
  Owned<ibv_cq> completions;
  Owned<ibv_srq> receives;
  std::vector<std::pair<rdma::GpuMemory::Extent, Owned<ibv_mr>>> enrolled;
};

}  // namespace regloo::ibverbs
