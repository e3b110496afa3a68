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
MappedMemory mapSharedMemory(const Descriptor& file, size_t size, size_t offset = 0);
/// For a file that is mostly holes, which neither a core dump nor mlockall(2) must fill.
MappedMemory mapSparseMemory(const Descriptor& file, size_t size);

/// Puts private copies in the place of whole pages that map `file` from `offset`. It loses no write
/// that another thread makes meanwhile. Returns false if the kernel refuses.
bool replaceWithCopies(char* pages, size_t size, const Descriptor& file, size_t offset) noexcept;

size_t pageSize();
inline size_t pagesFor(size_t size) {
  return (size + pageSize() - 1) / pageSize();
}
size_t physicalMemory();

}  // namespace regloo
