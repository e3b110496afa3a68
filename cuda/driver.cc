#include "cuda/driver.h"

#include "os/shared_library.h"

namespace regloo::cuda {
namespace {

using gloo::MakeString;

std::string describe(const Driver& functions, CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  functions.cuGetErrorName.attempt(result, &name);
  functions.cuGetErrorString.attempt(result, &text);
  return name != nullptr && text != nullptr ? MakeString(name, " (", text, ")")
                                            : MakeString("error ", static_cast<int>(result));
}

const char* remedyFor(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return "Leave some GPU memory free, and some host memory that can be pinned.";
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return "Build regloo with this GPU in REGLOO_CUDA_ARCHITECTURES, and with a toolkit no newer"
             " than the driver.";
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
      return "Check that the stream still exists, and that nothing has called cudaDeviceReset.";
    case CUDA_ERROR_NOT_INITIALIZED:
      return "A child cannot use CUDA if its parent did before fork.";
    default:
      return "An earlier kernel of this process may be the cause: compute-sanitizer finds it.";
  }
}

Driver load() {
  const SharedLibrary library(kDriverFile, "GPU buffers need NVIDIA's driver.");
  Driver functions;
#define REGLOO_FIND(function) library.find(REGLOO_SYMBOL(function), functions.function.attempt);
  REGLOO_CUDA_FUNCTIONS(REGLOO_FIND)
  REGLOO_FIND(cuStreamGetCaptureInfo_v2)
  library.findOptional("cuStreamGetGreenCtx", functions.cuStreamGetGreenCtx.attempt);
  if (const CUresult result = functions.cuInit.attempt(0); result != CUDA_SUCCESS) {
    throw gloo::InvalidOperationException(
        MakeString("CUDA cannot start: ", describe(functions, result),
                   ". Check nvidia-smi and CUDA_VISIBLE_DEVICES."));
  }
  return functions;
}

}  // namespace

void check(CUresult result, const char* function) {
  if (result != CUDA_SUCCESS) {
    throw Error(MakeString("CUDA error: ", function, " gave ", describe(driver(), result), ". ",
                           remedyFor(result)));
  }
}

const Driver& driver() {
  static Driver loaded = load();
  return loaded;
}

}  // namespace regloo::cuda
