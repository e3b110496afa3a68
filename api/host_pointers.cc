#include "api/host_pointers.h"

#include "common/errors.h"
#include "gloo/common/utils.h"

namespace regloo {

void rejectGpuPointer(const void* pointer, const char* call, int rank) {
  throwBadArgument(gloo::MakeString(
      call, " on rank ", rank, " (", gloo::getHostname(), "): the buffer at ", pointer,
      " is on a GPU, but the call has no CUDA stream. Use a method of the context, and pass one "
      "last."));
}

}  // namespace regloo
