#include "os/mapped_memory.h"

#include <sys/mman.h>

namespace regloo {
namespace {

MappedMemory mapUnforked(size_t size, int flags, int fd, const char* action) {
  void* const data = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (data == MAP_FAILED) {
    throwSystemError(action);
  }
  // A child would keep shared memory after the ranks are gone, and could write to it. And on older
  // kernels a fork would move the parent's private pages from under a NIC.
  ::madvise(data, size, MADV_DONTFORK);
  return {static_cast<char*>(data), Unmap{size}};
}

}  // namespace

void Unmap::operator()(char* data) const {
  ::munmap(data, size);
}

MappedMemory mapPrivateMemory(size_t size) {
  return mapUnforked(size, MAP_PRIVATE | MAP_ANONYMOUS, -1, "mmap");
}

MappedMemory mapSharedMemory(const Descriptor& file, size_t size) {
  return mapUnforked(size, MAP_SHARED, file.get(), "mapping shared memory");
}

}  // namespace regloo
