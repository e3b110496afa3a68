#include "cuda/region.h"

#include <fcntl.h>

#include <cstring>
#include <map>
#include <mutex>

#include "cuda/error.h"
#include "cuda/housekeeper.h"
#include "cuda/pinned.h"
#include "gloo/common/logging.h"
#include "os/host.h"

namespace regloo::cuda {
namespace {

using Pattern = std::array<uint64_t, 512>;

Pattern patternOf(uint64_t id) {
  Pattern pattern;
  for (uint64_t& word : pattern) {
    word = id = id * 6364136223846793005 + 1;
  }
  return pattern;
}

struct Registry {
  std::mutex mutex;
  std::map<const char*, std::weak_ptr<const Region>> regions;
};

Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

template <typename Free>
GpuMapping own(const Gpu& gpu, CUdeviceptr address, Free free) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<char*>(address), [&gpu, free](char* data) noexcept {
            try {
              housekeeper::post([&gpu, free, data] {
                const Gpu::Scope scope(gpu);
                free(addressOf(data));
              });
            } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it stays mapped.
            }
          }};
}

/// Takes over the handle.
GpuMapping map(const Gpu& gpu, CUmemGenericAllocationHandle handle, size_t size,
               CUmemAccess_flags access) {
  const auto release = [](const CUmemGenericAllocationHandle* held) {
    driver().cuMemRelease.attempt(*held);
  };
  const std::unique_ptr<CUmemGenericAllocationHandle, decltype(release)> held(&handle);
  CUdeviceptr address = 0;
  driver().cuMemAddressReserve(&address, size, 0, 0, 0);
  GpuMapping mapping = own(gpu, address, [size](CUdeviceptr base) {
    driver().cuMemUnmap.attempt(base, size);
    driver().cuMemAddressFree.attempt(base, size);
  });
  driver().cuMemMap(address, size, 0, handle, 0);
  const CUmemAccessDesc grant{{CU_MEM_LOCATION_TYPE_DEVICE, gpu.ordinal()}, access};
  driver().cuMemSetAccess(address, size, &grant, 1);
  return mapping;
}

}  // namespace

Region::Region(size_t size) : id_(randomId()), size_(size) {}

std::shared_ptr<Region> Region::make(const Gpu& gpu, size_t size) {
  std::shared_ptr<Region> region(new Region(size));
  const Gpu::Scope scope(gpu);
  if (size < kLeastLentBytes || !region->mapShareable(gpu)) {
    CUdeviceptr address = 0;
    const CUresult result = driver().cuMemAlloc.attempt(&address, std::max<size_t>(size, 1));
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      throw std::bad_alloc();
    }
    check(result, driver().cuMemAlloc.name);
    region->mapping_ =
        own(gpu, address, [](CUdeviceptr base) { driver().cuMemFree.attempt(base); });
  }
  if (region->canBeShared()) {
    const std::lock_guard guard(registry().mutex);
    registry().regions[region->data()] = region;
  }
  return region;
}

bool Region::mapShareable(const Gpu& gpu) try {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu.ordinal()};
  size_t page = 0;
  driver().cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  mappedBytes_ = (size_ + sizeof(Pattern) + page - 1) / page * page;

  CUmemGenericAllocationHandle handle = 0;
  driver().cuMemCreate(&handle, mappedBytes_, &properties, 0);
  int exported = -1;
  driver().cuMemExportToShareableHandle.attempt(&exported, handle,
                                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  if (exported >= 0) {
    ::fcntl(exported, F_SETFD, FD_CLOEXEC);
    file_ = Descriptor(exported, "cuMemExportToShareableHandle");
  }
  mapping_ = map(gpu, handle, mappedBytes_, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);

  const Arena::Block pattern = pinned::allocate(gpu, sizeof(Pattern));
  std::memcpy(pattern.get(), patternOf(id_).data(), sizeof(Pattern));
  gpu.run(copyJob(data() + mappedBytes_ - sizeof(Pattern), pattern.get(), sizeof(Pattern),
                  GpuJob::Kind::CopyIn));
  return true;
} catch (const gloo::IoException& error) {
  GLOO_INFO("Other processes cannot read ", size_, " bytes on GPU ", gpu.ordinal(), ". ",
            error.what());
  file_ = {};
  return false;
}

Region::~Region() {
  if (canBeShared()) {
    const std::lock_guard guard(registry().mutex);
    registry().regions.erase(data());
  }
}

std::shared_ptr<const Region> Region::holding(const char* data, size_t size) {
  std::unique_lock lock(registry().mutex);
  const auto after = registry().regions.upper_bound(data);
  auto region = after != registry().regions.begin() ? std::prev(after)->second.lock() : nullptr;
  lock.unlock();
  return region && addressOf(data) + size <= addressOf(region->data()) + region->size_ ? region
                                                                                       : nullptr;
}

std::shared_ptr<Import> Import::begin(const Gpu& gpu, Descriptor file, uint64_t id, size_t size) {
  std::shared_ptr<Import> import(new Import(gpu, std::move(file), size));
  housekeeper::post([import, id] {
    try {
      import->mapAndProbe(id);
    } catch (const std::exception& error) {
      GLOO_INFO("Staging a peer's GPU memory, as GPU ", import->gpu_.ordinal(), " cannot read it. ",
                error.what());
    }
    import->file_ = {};
    import->pending_ = false;
  });
  return import;
}

void Import::mapAndProbe(uint64_t id) {
  if (file_.get() < 0 || size_ < sizeof(Pattern)) {
    throw Error("Its descriptor did not arrive. Raise `ulimit -n`.");
  }
  const Gpu::Scope scope(gpu_);
  CUmemGenericAllocationHandle handle = 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  driver().cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(intptr_t{file_.get()}),
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  GpuMapping mapping = map(gpu_, handle, size_, CU_MEM_ACCESS_FLAGS_PROT_READ);

  const Arena::Block seen = pinned::allocate(gpu_, sizeof(Pattern));
  const FoldSource end{mapping.get() + size_ - sizeof(Pattern)};
  gpu_.run(combineJob({gloo::DataType::UInt8, gloo::Op::BitOr}, {seen.get()}, {&end, 1},
                      sizeof(Pattern)));
  if (std::memcmp(seen.get(), patternOf(id).data(), sizeof(Pattern)) != 0) {
    throw Error("A test pattern came out wrong. An IOMMU, or PCIe's ACS, may be in the way.");
  }
  mapping_ = std::move(mapping);
}

}  // namespace regloo::cuda
