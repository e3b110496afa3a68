#include "os/mapped_memory.h"

#include <sys/mman.h>
#include <unistd.h>

namespace regloo {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

MappedMemory mapUnforked(size_t size, int access, int flags, int fd, size_t offset) {
  void* const data = ::mmap(nullptr, size, access, flags, fd, static_cast<off_t>(offset));
  if (data == MAP_FAILED) {
    throwSystemError(fd < 0 ? "mmap" : "mapping shared memory");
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
  return mapUnforked(size, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

MappedMemory mapSharedMemory(const Descriptor& file, size_t size, size_t offset) {
  return mapUnforked(size, kReadWrite, MAP_SHARED, file.get(), offset);
}

MappedMemory mapSparseMemory(const Descriptor& file, size_t size) {
  MappedMemory memory = mapUnforked(size, PROT_NONE, MAP_SHARED, file.get(), 0);
  ::munlock(memory.get(), size);
  ::madvise(memory.get(), size, MADV_DONTDUMP);
  if (::mprotect(memory.get(), size, kReadWrite) != 0) {
    throwSystemError("mapping shared memory");
  }
  return memory;
}

bool replaceWithCopies(char* pages, size_t size, const Descriptor& file, size_t offset) noexcept {
  if (::mmap(pages, size, kReadWrite, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file.get(),
             static_cast<off_t>(offset)) == MAP_FAILED) {
    return false;
  }
  ::madvise(pages, size, MADV_DONTFORK);
  // A private page follows the file until it is first written to.
  for (volatile char* page = pages; page < pages + size; page += pageSize()) {
    __atomic_fetch_or(page, 0, __ATOMIC_RELAXED);
  }
  return true;
}

size_t physicalMemory() {
  return ::sysconf(_SC_PHYS_PAGES) * pageSize();
}

size_t pageSize() {
  return static_cast<size_t>(::getpagesize());
}

}  // namespace regloo
