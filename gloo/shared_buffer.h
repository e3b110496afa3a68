#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN
namespace regloo_api {

class Collectives;

/// Owns memory from `Context::allocate`. It may outlive that context, and serve any other.
template <typename T>
class SharedBuffer {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = T*;

  SharedBuffer() = default;
  SharedBuffer(SharedBuffer&& other) noexcept
      : memory_(std::move(other.memory_)), size_(std::exchange(other.size_, 0)) {}
  SharedBuffer& operator=(SharedBuffer&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }
  ~SharedBuffer() = default;

  T* data() const { return static_cast<T*>(memory_.get()); }
  /// In elements.
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](size_t index) const { return data()[index]; }

 private:
  friend class Collectives;

  SharedBuffer(std::shared_ptr<void> memory, size_t size)
      : memory_(std::move(memory)), size_(size) {}

  std::shared_ptr<void> memory_;
  size_t size_ = 0;
};

}  // namespace regloo_api
GLOO_NAMESPACE_END
