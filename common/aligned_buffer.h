#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <utility>

namespace regloo {

constexpr size_t kCacheLine = 64;

/// Uninitialised bytes that start on a cache line.
class AlignedBuffer {
 public:
  AlignedBuffer() = default;
  AlignedBuffer(AlignedBuffer&& other) noexcept { *this = std::move(other); }
  AlignedBuffer& operator=(AlignedBuffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }

  /// Growing loses the contents.
  char* reserve(size_t size) {
    if (size > size_) {
      data_.reset(static_cast<char*>(::operator new(size, kAlignment)));
      size_ = size;
    }
    return data();
  }

  char* data() const { return data_.get(); }
  size_t size() const { return size_; }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};
  struct Free {
    void operator()(char* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<char, Free> data_;
  size_t size_ = 0;
};

}  // namespace regloo
