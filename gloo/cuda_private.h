#pragma once

// Public despite its name, since Gloo's clients include it.

#include <cctype>
#include <cstddef>

#include "gloo/common/linux.h"
#include "gloo/cuda.h"

/// Throws EnforceNotMet unless a call of the CUDA runtime succeeds. Many programs have a macro of
/// this name, so no other header defines it.
#ifndef CUDA_CHECK
#define CUDA_CHECK(call) GLOO_CUDA_CHECK(call)
#endif

GLOO_NAMESPACE_BEGIN

/// As in "0000:3b:00.0". The name lasts as long as the process.
inline const std::string& getCudaPCIBusID(int device) {
  static const std::vector<std::string> kIds = [] {
    std::vector<std::string> ids;
    for (int next = 0; next < getDeviceCount(); next++) {
      std::array<char, 32> id{};
      GLOO_CUDA_CHECK(cudaDeviceGetPCIBusId(id.data(), static_cast<int>(id.size()), next));
      std::transform(id.begin(), id.end(), id.begin(), [](char c) { return std::tolower(c); });
      ids.emplace_back(id.data());
    }
    return ids;
  }();
  GLOO_ENFORCE_LT(static_cast<size_t>(device), kIds.size(), "There is no GPU ", device);
  return kIds[device];
}

/// The index of the pointer whose GPU is fewest PCI hops from the device's NIC.
template <typename T>
int findCudaDevicePointerClosestToDevice(std::vector<CudaDevicePointer<T>>& ptrs,
                                         std::shared_ptr<transport::Device>& dev) {
  const std::string& nic = dev->getPCIBusID();
  const auto hops = [&](const CudaDevicePointer<T>& ptr) {
    return nic.empty() ? 0 : pciDistance(nic, getCudaPCIBusID(ptr.getDeviceID()));
  };
  const auto closer = [&](const auto& one, const auto& other) { return hops(one) < hops(other); };
  return static_cast<int>(std::min_element(ptrs.begin(), ptrs.end(), closer) - ptrs.begin());
}

/// Owns elements on the GPU that was current when it was made.
template <typename T>
class CudaMemory {
 public:
  explicit CudaMemory(size_t elements)
      : elements(elements),
        bytes(elements * sizeof(T)),
        memory_(CudaDevicePointer<T>::alloc(elements)) {}

  T* operator*() const { return *memory_; }

  size_t elements;
  size_t bytes;

 private:
  CudaDevicePointer<T> memory_;
};

GLOO_NAMESPACE_END
