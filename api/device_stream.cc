#include "gloo/device_stream.h"

#include "common/errors.h"
#include "cuda/services.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"
#include "kernels/reduce.h"

GLOO_NAMESPACE_BEGIN
namespace regloo_api {

bool isCapturing(DeviceStream stream) {
  return stream.isCuda() && regloo::isCapturing(stream.get());
}

void reduceOnStream(DataType type, Op op, void* out, const void* left, const void* right,
                    size_t count, CUstream_st* stream) try {
  if (type > DataType::Float64 || op >= Op::Custom || op == Op::Avg ||
      regloo::findKernel(type, op) == nullptr) {
    regloo::throwBadArgument("a GPU has no kernel for this type and operator");
  }
  if (count > PTRDIFF_MAX / sizeOf(type)) {
    regloo::throwBadArgument("that is more than memory can hold");
  }
  if (count > 0) {
    regloo::reduceOnGpu(type, op, out, left, right, count * sizeOf(type), stream);
  }
} catch (const EnforceNotMet& error) {
  regloo::throwBadArgument(MakeString("reduceOnStream of ", count, " ", toString(type), " (",
                                      toString(op), ") on ", getHostname(), ": ", error.what(),
                                      "."));
}

}  // namespace regloo_api
GLOO_NAMESPACE_END
