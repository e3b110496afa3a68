#pragma once

#include <atomic>

#include "cuda/free_list.h"
#include "cuda/gpu.h"
#include "gloo/transport/link.h"
#include "os/descriptor.h"

namespace regloo::cuda {

/// The only memory of a GPU that RDMA NICs are shown. It is cut into slots, through which messages
/// pass in pieces. It lasts as long as the process, and any thread may use it.
class NicMemory final : public gloo::transport::GpuMemory {
 public:
  static constexpr size_t kPieceBytes = size_t{2} << 20;
  static constexpr size_t kSlotBytes = 2 * kPieceBytes;
  /// For each use, so that senders cannot take all.
  static constexpr size_t kSlots = 8;
  enum Use : uint8_t { kSending, kReceiving };

  /// Allocates nothing yet.
  explicit NicMemory(Gpu& gpu) : gpu_(gpu) {}

  Extent extent() override;
  void store(char* to, const char* from, size_t size) override;
  void load(char* to, const char* from, size_t size) override;

  /// Null if there is none left. Releasing the lease retires the slot for good.
  FreeList<char>::Lease takeSlot(Use use);
  /// Comes between a NIC's write and the work that reads it.
  void flushWrites() const;
  bool needsFlush() const { return needsFlush_; }

 private:
  void allocate();

  Gpu& gpu_;
  std::mutex mutex_;
  char* data_ = nullptr;
  Descriptor dmabuf_;
  bool needsFlush_ = false;
  std::array<FreeList<char>, 2> slots_;  // By use.
  std::atomic<size_t> slotsCut_ = 0;
};

}  // namespace regloo::cuda
