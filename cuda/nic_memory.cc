#include "cuda/nic_memory.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "cuda/pinned.h"

namespace regloo::cuda {
namespace {

// The first piece is for probes.
constexpr size_t kBytes = NicMemory::kPieceBytes + 2 * NicMemory::kSlots * NicMemory::kSlotBytes;
static_assert(NicMemory::kProbeBytes <= NicMemory::kPieceBytes);

}  // namespace

NicMemory::Extent NicMemory::extent() {
  const std::lock_guard guard(mutex_);
  if (data_ == nullptr) {
    allocate();
  }
  return {data_, kBytes, gpu_.ordinal(), dmabuf_.get()};
}

void NicMemory::allocate() {
  const Driver& cuda = driver();
  const Gpu::Scope scope(gpu_);
  const auto ask = [&](CUdevice_attribute attribute) {
    int value = 0;  // Also for an attribute that the driver does not know.
    cuda.cuDeviceGetAttribute.attempt(&value, attribute, gpu_.ordinal());
    return value;
  };
  if (ask(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) == 0) {
    throw Error("the GPU does not support it");
  }
  needsFlush_ = ask(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) <
                CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
  if (needsFlush_ && (ask(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
                      CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) == 0) {
    throw Error("the GPU can neither order nor flush a NIC's writes");
  }
  CUdeviceptr address = 0;
  cuda.cuMemAlloc(&address, kBytes);
  data_ = reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
  int exported = -1;
  if (ask(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) != 0 &&
      cuda.cuMemGetHandleForAddressRange.attempt(
          &exported, address, kBytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) == CUDA_SUCCESS) {
    ::fcntl(exported, F_SETFD, FD_CLOEXEC);
    dmabuf_ = Descriptor(exported, "cuMemGetHandleForAddressRange");
  }
}

// Both go through pinned memory, as a copy of pageable memory may wait for other streams.

void NicMemory::store(char* to, const char* from, size_t size) {
  const Arena::Block block = pinned::allocate(gpu_, pinned::kSmallBytes);
  for (size_t done = 0; done < size; done += pinned::kSmallBytes) {
    const size_t part = std::min(size - done, pinned::kSmallBytes);
    std::memcpy(block.get(), from + done, part);
    gpu_.run(copyJob(to + done, block.get(), part));
  }
}

void NicMemory::load(char* to, const char* from, size_t size) {
  flushWrites();
  const Arena::Block block = pinned::allocate(gpu_, pinned::kSmallBytes);
  for (size_t done = 0; done < size; done += pinned::kSmallBytes) {
    const size_t part = std::min(size - done, pinned::kSmallBytes);
    gpu_.run(copyJob(block.get(), from + done, part));
    std::memcpy(to + done, block.get(), part);
  }
}

FreeList<char>::Lease NicMemory::takeSlot(Use use) {
  return slots_[use].take([&] { return extent().data + kPieceBytes + slotsCut_++ * kSlotBytes; },
                          kSlots);
}

void NicMemory::flushWrites() const {
  if (needsFlush_) {
    const Gpu::Scope scope(gpu_);
    driver().cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                        CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER);
  }
}

}  // namespace regloo::cuda
