#pragma once

#include <cstddef>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

constexpr size_t kBufferAlignment = 32;

/// A standard allocator whose memory is aligned to at least ALIGNMENT bytes.
template <typename T, int ALIGNMENT = kBufferAlignment>
class aligned_allocator {
  static_assert(ALIGNMENT > 0 && (ALIGNMENT & (ALIGNMENT - 1)) == 0,
                "ALIGNMENT must be a power of two");

 public:
  using value_type = T;
  using pointer = T*;
  using const_pointer = const T*;
  using reference = T&;
  using const_reference = const T&;
  using size_type = size_t;
  using difference_type = ptrdiff_t;

  template <typename U>
  struct rebind {
    using other = aligned_allocator<U, ALIGNMENT>;
  };

  aligned_allocator() = default;

  template <typename U>
  aligned_allocator(const aligned_allocator<U, ALIGNMENT>& /*other*/) noexcept {}

  T* allocate(size_t count, const void* /*hint*/ = nullptr) {
    constexpr size_t kNatural = alignof(T) > sizeof(void*) ? alignof(T) : sizeof(void*);
    constexpr size_t kAlignment = ALIGNMENT > kNatural ? ALIGNMENT : kNatural;
    void* memory = nullptr;
    if (count > std::numeric_limits<size_t>::max() / sizeof(T) ||
        ::posix_memalign(&memory, kAlignment, count * sizeof(T)) != 0) {
      throw std::bad_alloc();
    }
    return static_cast<T*>(memory);
  }

  void deallocate(T* memory, size_t /*count*/) noexcept { std::free(memory); }

  template <typename U>
  bool operator==(const aligned_allocator<U, ALIGNMENT>& /*other*/) const noexcept {
    return true;
  }

  template <typename U>
  bool operator!=(const aligned_allocator<U, ALIGNMENT>& /*other*/) const noexcept {
    return false;
  }
};

GLOO_NAMESPACE_END
