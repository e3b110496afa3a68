#pragma once

#include <string>

#include "gloo/call.h"
#include "gloo/transport/link.h"

// What the API needs of a GPU outside any context, with nothing of CUDA's in sight.
namespace regloo {

/// Throws EnforceNotMet, with a clause, for buffers or a stream that will not do,
/// InvalidOperationException without CUDA, and cuda::Error.
void reduceOnGpu(gloo::DataType type, gloo::Op op, void* out, const void* left, const void* right,
                 size_t bytes, CUstream_st* stream);

/// What NICs are shown of the calling thread's GPU, or else of the first. Null without CUDA.
gloo::transport::GpuMemory* memoryForNics();

/// The PCI bus ID of the calling thread's GPU, or nothing if it has none yet. It never starts CUDA.
std::string currentGpuBusId();

}  // namespace regloo
