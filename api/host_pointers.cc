#include "api/host_pointers.h"

#include "common/errors.h"
#include "cuda/services.h"
#include "gloo/common/utils.h"

namespace regloo {

void examinePointer(const void* pointer, const char* call, int rank) {
  if (!isGpuPointer(pointer)) {
    const uintptr_t page = reinterpret_cast<uintptr_t>(pointer) >> kHostPageBits;
    knownHostPages[page % knownHostPages.size()].store(page, std::memory_order_relaxed);
    return;
  }
  throwBadArgument(gloo::MakeString(
      call, " on rank ", rank, " (", gloo::getHostname(), "): the buffer at ", pointer,
      " is on a GPU, but the call has no CUDA stream. Use a method of the context, and pass one "
      "last."));
}

}  // namespace regloo
