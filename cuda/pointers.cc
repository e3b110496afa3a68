#include "cuda/pointers.h"

#include "common/errors.h"

namespace regloo::cuda {

using gloo::MakeString;

Allocation Allocation::holding(const void* pointer) {
  Allocation found;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                        CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, attributes.size()> values{&found.memoryType, &found.managed, &found.fromMalloc,
                                              &found.ordinal,    &found.base,    &found.size};
  driver().cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(),
                                  addressOf(pointer));
  return found.memoryType != 0 ? found : Allocation();
}

Gpu& gpuOf(CUstream stream, const void* memory) {
  CUcontext context = nullptr;
  // Asking a default stream fails on a thread with no context, which debuggers report.
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    driver().cuCtxGetCurrent.attempt(&context);
  } else {
    driver().cuStreamGetCtx.attempt(stream, &context);
  }
  if (context == nullptr) {
    return Gpu::withOrdinal(Allocation::holding(memory).ordinal);
  }
  const Gpu::Scope scope(context);
  CUdevice device = 0;  // The driver numbers devices by their ordinals.
  driver().cuCtxGetDevice(&device);
  return Gpu::withOrdinal(device);
}

void BufferCheck::add(const char* name, const void* pointer, size_t bytes) {
  if (bytes == 0) {
    return;
  }
  const auto reject = [&](const auto&... problem) {
    throwBadArgument(MakeString(name, " at ", pointer, problem...));
  };
  const Allocation first = Allocation::holding(pointer);
  if (!first.onGpu()) {
    reject(
        " is a host pointer, or has been freed, but a call with a CUDA stream requires device"
        " pointers. For host memory, pass no stream");
  }
  // Memory that was mapped by hand may run on into the next range.
  const size_t room = first.base + first.size - addressOf(pointer);
  if (bytes > room &&
      (first.fromMalloc != 0 ||
       !Allocation::holding(static_cast<const char*>(pointer) + bytes - 1).onGpu())) {
    reject(" needs ", bytes, " bytes, but its allocation ends after ", room);
  }
  if (addressOf(pointer) % alignment_ != 0) {
    reject(" is not aligned to its elements of ", alignment_, " bytes");
  }
  if (gpu_ == nullptr) {
    gpu_ = &Gpu::withOrdinal(first.ordinal);
  } else if (gpu_->ordinal() != first.ordinal) {
    reject(" is on GPU ", first.ordinal, ", but the rest of the call is on GPU ", gpu_->ordinal());
  }
}

CallerStream::CallerStream(const Gpu& gpu, CUstream stream) : stream_(stream) {
  const Driver& cuda = driver();
  const Gpu::Scope scope(gpu);  // A default stream then means this GPU's.
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (cuda.cuStreamIsCapturing.attempt(stream, &capture) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
      capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    throwBadArgument(
        "its stream is the default one while another is being captured, or its capture has failed."
        " Pass the stream that is being captured");
  }
  capturing_ = capture != CU_STREAM_CAPTURE_STATUS_NONE;

  cuda.cuStreamGetCtx(stream, &context_);
  void* green = nullptr;
  if (context_ != gpu.context() &&
      (cuda.cuStreamGetGreenCtx.attempt == nullptr ||
       cuda.cuStreamGetGreenCtx.attempt(stream, &green) != CUDA_SUCCESS || green == nullptr ||
       &gpuOf(stream, nullptr) != &gpu)) {
    throwBadArgument(MakeString("its buffers are on GPU ", gpu.ordinal(),
                                ", but its stream belongs to another GPU or CUDA context. Create"
                                " the stream after cudaSetDevice(",
                                gpu.ordinal(), ")"));
  }
}

bool CallerStream::busy() const {
  const Gpu::Scope scope(context_);
  return driver().cuStreamQuery.attempt(stream_) != CUDA_SUCCESS;
}

}  // namespace regloo::cuda
