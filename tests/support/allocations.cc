#include "tests/support/allocations.h"

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "tests/support/sanitizer.h"

namespace {
thread_local size_t allocations = 0;
thread_local bool exempt = false;
std::atomic<size_t> toGrant = 0;
std::atomic<size_t> toRefuse = 0;
std::atomic<size_t> refusals = 0;
std::atomic<size_t> largest = SIZE_MAX;
}  // namespace

size_t regloo::test::allocationCount() {
  return allocations;
}

void regloo::test::refuseAllocationsElsewhere(size_t granted, size_t refused) {
  exempt = true;
  toGrant = granted;
  toRefuse = refused;
}

void regloo::test::refuseAllocations(size_t granted, size_t refused) {
  refuseAllocationsElsewhere(granted, refused);
  exempt = false;
}

void regloo::test::refuseAllocationsOver(size_t bytes) {
  largest = bytes;
}

size_t regloo::test::refusedAllocationCount() {
  return refusals;
}

#ifndef REGLOO_SANITIZED
void* operator new(size_t size, std::align_val_t alignment) {
  allocations++;
  if (!exempt && refusals < toRefuse) {
    if (toGrant == 0) {
      refusals++;
      throw std::bad_alloc();
    }
    toGrant--;
  }
  void* memory = nullptr;
  if (size > largest ||
      ::posix_memalign(&memory, static_cast<size_t>(alignment), size == 0 ? 1 : size) != 0) {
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
