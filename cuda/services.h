#pragma once

#include <functional>
#include <memory>
#include <string>

#include "gloo/call.h"
#include "gloo/short_names.h"
#include "gloo/transport/link.h"
#include "kernels/strided_copy.h"

// What the API needs of a GPU outside any context, with nothing of CUDA's in sight.
namespace regloo {

/// Throws EnforceNotMet, with a clause, for buffers or a stream that will not do,
/// InvalidOperationException without CUDA, and cuda::Error.
void reduceOnGpu(gloo::DataType type, gloo::Op op, void* out, const void* left, const void* right,
                 size_t bytes, CUstream_st* stream);

/// Zeros on the stream's GPU. Throws as that does, or std::bad_alloc.
std::shared_ptr<void> allocateOnGpu(size_t bytes, CUstream_st* stream);

/// Queues the copy.
void copyOnGpu(const StridedCopy& copy, CUstream_st* stream);

/// Memory on the GPU of `neighbour`, which is taken and given back in the order of the stream.
std::shared_ptr<void> scratchOnGpu(size_t bytes, const void* neighbour, CUstream_st* stream);

void synchronizeStream(const void* neighbour, CUstream_st* stream);

bool isCapturing(CUstream_st* stream);

/// Whether only a GPU can touch it. It never starts CUDA.
bool isGpuPointer(const void* pointer);

/// What NICs are shown of the calling thread's GPU, or else of the first. Null without CUDA.
gloo::transport::GpuMemory* memoryForNics();

/// Runs code that may start CUDA by itself, as libfabric does for EFA. If that leaves a thread
/// which had no context with a new one, which takes hundreds of MiB on the first GPU, it is
/// destroyed.
void withoutStrayContext(const std::function<void()>& action);

/// The PCI bus ID of the calling thread's GPU, or nothing if it has none yet. It never starts CUDA.
std::string currentGpuBusId();

}  // namespace regloo
