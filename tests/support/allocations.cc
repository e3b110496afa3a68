#include "tests/support/allocations.h"

#include <cstdlib>
#include <new>

#include "tests/support/sanitizer.h"

namespace {
thread_local size_t allocations = 0;
}  // namespace

size_t regloo::test::allocationCount() {
  return allocations;
}

#ifndef REGLOO_SANITIZED
void* operator new(size_t size, std::align_val_t alignment) {
  allocations++;
  void* memory = nullptr;
  if (::posix_memalign(&memory, static_cast<size_t>(alignment), size == 0 ? 1 : size) != 0) {
    throw std::bad_alloc();
  }
  return memory;
}
void* operator new(size_t size) {
  return operator new (size, std::align_val_t{alignof(std::max_align_t)});
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
#endif
