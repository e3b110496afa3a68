#include "api/host_pointers.h"

#include "common/errors.h"
#include "cuda/services.h"
#include "gloo/common/utils.h"

namespace regloo {

// Freeing a buffer of this size unmaps it, and its call takes far longer than asking does.
constexpr size_t kLeastUncachedBytes = size_t{128} << 10;

void examinePointer(const void* pointer, size_t bytes, const char* call, int rank) {
  if (!isGpuPointer(pointer)) {
    if (const HostPage page(pointer); bytes < kLeastUncachedBytes) {
      page.place().store(page.entry(), std::memory_order_relaxed);
    }
    return;
  }
  throwBadArgument(gloo::MakeString(
      call, " on rank ", rank, " (", gloo::getHostname(), "): the buffer at ", pointer,
      " is on a GPU, but the call has no CUDA stream. Use a method of the context, and pass one "
      "last."));
}

}  // namespace regloo
