#pragma once

#include <atomic>
#include <vector>

#include "cuda/arena.h"
#include "cuda/gpu.h"

namespace regloo::cuda {

/// Owns a GpuMailbox and what else a call's stream uses. If a stream has yet to leave it, all that
/// is reused only once it has. The constructor and the `add` methods may call the driver.
class Mailbox {
 public:
  explicit Mailbox(const Gpu& gpu);
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox();

  GpuMailbox* operator->() const { return get(); }
  GpuMailbox* get() const { return reinterpret_cast<GpuMailbox*>(blocks_.front().get()); }
  void clear() const;
  GpuRelay* addRelay(const Gpu& gpu);
  /// Pinned memory. Unless it is for a graph, null if there is none to spare.
  char* addMirror(const Gpu& gpu, size_t size, bool forGraph);
  /// A stream has been told to set `left`.
  void expectLeaving() { inUse_ = true; }
  /// Lets a stream pass all its turns.
  void end(GpuBatch::Ending ending) const;

 private:
  std::vector<Arena::Block> blocks_;  // The GpuMailbox is first.
  bool inUse_ = false;
};

inline uint32_t load(uint32_t& flag) {
  return std::atomic_ref(flag).load(std::memory_order_acquire);
}
inline void store(uint32_t& flag, uint32_t value) {
  std::atomic_ref(flag).store(value, std::memory_order_release);
}

/// What a stream does to a flag.
CUstreamBatchMemOpParams writing(uint32_t& flag, uint32_t value);
CUstreamBatchMemOpParams awaiting(uint32_t& flag, uint32_t least);
/// It needs a Scope.
template <typename... Operations>
void queueFlags(CUstream stream, Operations... operations) {
  std::array all{operations...};
  driver().cuStreamBatchMemOp(stream, all.size(), all.data(), 0);
}

}  // namespace regloo::cuda
