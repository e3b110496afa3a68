#pragma once

#include <cstddef>
#include <memory>

#include "os/descriptor.h"

namespace regloo {

struct Unmap {
  void operator()(char* data) const;
  size_t size = 0;
};

/// Readable and writable pages that a forked child does not get.
using MappedMemory = std::unique_ptr<char, Unmap>;

// These throw an IoException if the kernel refuses.
MappedMemory mapPrivateMemory(size_t size);
MappedMemory mapSharedMemory(const Descriptor& file, size_t size);

}  // namespace regloo
