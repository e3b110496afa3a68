#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "gloo/device_stream.h"
#include "gloo/short_names.h"

namespace regloo::tools {

/// The buffers of a workload that is on GPUs. Copies have finished when they return.
class GpuMemory {
 public:
  virtual ~GpuMemory() = default;

  /// Throws `std::bad_alloc` if the GPU is full.
  virtual std::byte* allocate(size_t bytes, int input) = 0;
  /// Fills `data` with what `write` puts into host memory.
  virtual void upload(std::byte* data, size_t bytes,
                      const std::function<void(std::byte*)>& write) = 0;
  /// The result is valid until the next copy.
  virtual const std::byte* download(const std::byte* data, size_t bytes) = 0;
  /// Of the GPU of input 0.
  virtual gloo::DeviceStream stream() const = 0;
};

/// The inputs of all ranks take the visible GPUs in turn. Throws if there is none.
std::unique_ptr<GpuMemory> openGpuMemory(int rank, int inputs);

}  // namespace regloo::tools
