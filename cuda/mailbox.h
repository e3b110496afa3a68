#pragma once

#include <atomic>

#include "cuda/arena.h"
#include "cuda/gpu.h"

namespace regloo::cuda {

/// Owns a GpuMailbox. One that a stream has yet to leave is reused only once it has.
class Mailbox {
 public:
  /// It may call the driver.
  explicit Mailbox(const Gpu& gpu);
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox();

  GpuMailbox* operator->() const { return get(); }
  GpuMailbox* get() const { return reinterpret_cast<GpuMailbox*>(block_.get()); }
  void clear() const { *get() = {}; }
  /// A stream has been told to set `left`.
  void expectLeaving() { inUse_ = true; }
  /// Lets a stream pass all its turns.
  void end(GpuMailbox::Ending ending) const;

 private:
  Arena::Block block_;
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
