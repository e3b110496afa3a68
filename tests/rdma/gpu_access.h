#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <system_error>

namespace regloo::test {

/// What a shim's NIC does with the memory of a simulated GPU.
struct GpuAccess {
  enum Grant {
    kNothing,
    kDmabuf,      ///< ibverbs only.
    kPeerMemory,  ///< By its address.
    kCopies,      ///< libfabric only: FI_HMEM is offered, but needs calls to CUDA.
  };
  Grant grant = kNothing;
  size_t mostWriteBytes = SIZE_MAX;  ///< libfabric only, and before the probe.

  /// While these are set, writes lose their last byte, fail, or stay unsent.
  std::atomic<bool> cuts = false;
  std::atomic<bool> fails = false;
  std::atomic<bool> holds = false;
  /// None fails until `writtenBytes` has reached this.
  std::atomic<size_t> soundBytes = 0;
  bool failsNow() const { return fails && writtenBytes >= soundBytes; }

  std::atomic<size_t> registrations = 0;
  std::atomic<size_t> writtenBytes = 0;  ///< From such memory.
};

inline GpuAccess& gpuAccess() {
  static GpuAccess access;
  return access;
}

/// A simulated GPU's memory is a shared mapping that the processor may not touch. This maps it
/// again, for a NIC.
inline char* nicsViewOf(void* data, size_t size) {
  void* const view = ::mremap(data, 0, size, MREMAP_MAYMOVE);
  if (view == MAP_FAILED || ::mprotect(view, size, PROT_READ | PROT_WRITE) != 0) {
    throw std::system_error(errno, std::generic_category(), "mremap");
  }
  return static_cast<char*>(view);
}

}  // namespace regloo::test
