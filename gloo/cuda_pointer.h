#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "gloo/cuda_device.h"
#include "gloo/cuda_shared.h"

GLOO_NAMESPACE_BEGIN

namespace detail {

struct CudaRelease {
  void operator()(void* memory) const {
    if (release != nullptr) {
      const std::lock_guard<std::mutex> lock(CudaShared::getMutex());
      release(memory);
    }
  }
  cudaError_t (*release)(void*);  ///< Null for memory that is borrowed.
};

/// What `CudaDevicePointer` and `CudaHostPointer` share: elements that are owned or borrowed.
template <typename T>
class CudaSpan {
 public:
  CudaSpan() = default;
  CudaSpan(CudaSpan&& other) noexcept { *this = std::move(other); }
  CudaSpan& operator=(CudaSpan&& other) noexcept {
    memory_ = std::move(other.memory_);
    count_ = std::exchange(other.count_, 0);
    return *this;
  }

  T* operator*() const { return memory_.get(); }
  T& operator[](size_t index) const { return memory_.get()[index]; }
  bool operator==(const CudaSpan& other) const {
    return memory_ == other.memory_ && count_ == other.count_;
  }

  int getCount() const { return static_cast<int>(count_); }
  /// The count, also beyond what an `int` holds.
  size_t size() const { return count_; }

 protected:
  void allocate(size_t count, cudaError_t (*acquire)(void**, size_t),
                cudaError_t (*release)(void*)) {
    GLOO_ENFORCE_LE(count, PTRDIFF_MAX / sizeof(T), "No memory holds that many elements");
    void* memory = nullptr;
    if (count > 0) {
      const std::lock_guard<std::mutex> lock(CudaShared::getMutex());
      checkCuda(acquire(&memory, count * sizeof(T)), __FILE__, __LINE__,
                MakeString("Allocating ", count * sizeof(T), " bytes").c_str());
    }
    hold(static_cast<T*>(memory), count, release);
  }

  void hold(T* memory, size_t count, cudaError_t (*release)(void*) = nullptr) {
    memory_ = std::unique_ptr<T, CudaRelease>(memory, CudaRelease{release});
    count_ = count;
  }

  T* startOf(size_t offset, size_t count) const {
    const bool fits = offset <= count_ && count <= count_ - offset;
    GLOO_ENFORCE(fits, "A range of ", count, " elements from ", offset, " on does not fit in ",
                 count_);
    return memory_.get() + offset;
  }

 private:
  std::unique_ptr<T, CudaRelease> memory_;
  size_t count_ = 0;
};

}  // namespace detail

/// Elements on a GPU. `alloc` owns them, on the current GPU; `create` and `range` borrow them.
template <typename T>
class CudaDevicePointer : public detail::CudaSpan<T> {
 public:
  static CudaDevicePointer alloc(size_t count) {
    CudaDevicePointer result;
    result.deviceId_ = getCurrentGPUID();
    result.allocate(count, cudaMalloc, cudaFree);
    return result;
  }

  static CudaDevicePointer create(T* ptr, size_t count) {
    const bool absent = ptr == nullptr && count == 0;
    return borrow(ptr, count, absent ? getCurrentGPUID() : getGPUIDForPointer(ptr));
  }
  static CudaDevicePointer create(const CudaDevicePointer& other) {
    return other.range(0, other.size());
  }

  CudaDevicePointer range(size_t offset, size_t count) const {
    return borrow(this->startOf(offset, count), count, deviceId_);
  }

  int getDeviceID() const { return deviceId_; }

 private:
  static CudaDevicePointer borrow(T* ptr, size_t count, int deviceId) {
    CudaDevicePointer result;
    result.deviceId_ = deviceId;
    result.hold(ptr, count);
    return result;
  }

  int deviceId_ = kInvalidDeviceId;
};

/// Elements in host memory. `alloc` owns them, and pins them; `create` and `range` borrow them.
template <typename T>
class CudaHostPointer : public detail::CudaSpan<T> {
 public:
  static CudaHostPointer alloc(size_t count) {
    CudaHostPointer result;
    result.allocate(count, cudaMallocHost, cudaFreeHost);
    return result;
  }

  static CudaHostPointer create(T* ptr, size_t count) {
    CudaHostPointer result;
    result.hold(ptr, count);
    return result;
  }

  CudaHostPointer range(size_t offset, size_t count) const {
    return create(this->startOf(offset, count), count);
  }
};

GLOO_NAMESPACE_END
