// Checks a call's pointers and stream, and allocates what it will need, before it starts.

#include <map>
#include <set>

#include "cuda/nic_memory.h"
#include "cuda/pinned.h"
#include "engine/exec/gpu/task.h"
#include "os/shared_library.h"

namespace regloo {
namespace {

/// Null if the buffers are empty.
cuda::Gpu* checkBuffers(const GpuRequest& request) {
  const GpuNeeds& needs = request.needs;
  cuda::BufferCheck buffers(needs.alignment);
  for (const void* const block : request.inputBlocks) {
    buffers.add("an input", block, needs.inputBytes / request.inputBlocks.size());
  }
  if (request.inputBlocks.empty()) {
    buffers.add("the input", request.input, needs.inputBytes);
  }
  if (request.output != request.input || needs.outputBytes > needs.inputBytes) {
    buffers.add("the output", request.output, needs.outputBytes);
  }
  buffers.add("the residual", request.residual,
              request.residual != nullptr ? needs.outputBytes : 0);
  return buffers.gpu();
}

class Site final : public GpuSite {
 public:
  Site(NetState& net, std::function<void(gloo::transport::GpuMemory&)> probeNics)
      : net_(net), probeNics_(std::move(probeNics)) {}

  std::shared_ptr<GpuTask> open(const GpuRequest& request) override {
    cuda::Gpu* const holder = checkBuffers(request);
    if (holder == nullptr && !request.stream.isQueued() &&
        !SharedLibrary::isLoaded(cuda::kDriverFile)) {
      return nullptr;
    }
    // Even a rank with no data must take part in each replay.
    cuda::Gpu& gpu = holder != nullptr ? *holder : cuda::gpuOf(request.stream.get(), nullptr);
    const cuda::CallerStream stream(gpu, request.stream.get());
    if (holder == nullptr && !request.stream.isQueued() && !stream.capturing()) {
      return nullptr;
    }
    cuda::pinned::prepare(gpu);
    if (request.stream.isQueued() || stream.capturing() ||
        std::max(request.needs.inputBytes, request.needs.outputBytes) >= kLeastDirectBytes) {
      probeOnce(gpu);
    }
    return gpu::makeTask(gpu, stream, request, prepare(gpu, request.needs), net_);
  }

 private:
  // It waits for the GPU, and so comes before any stream waits for the engine.
  void probeOnce(cuda::Gpu& gpu) {
    const std::lock_guard guard(mutex_);
    if (probed_.insert(&gpu).second) {
      probeNics_(gpu.nicMemory());
    }
  }

  std::shared_ptr<cuda::Pool> prepare(cuda::Gpu& gpu, const GpuNeeds& needs) {
    if (needs.mirrored) {
      return nullptr;
    }
    const std::lock_guard guard(mutex_);
    std::shared_ptr<cuda::Pool>& pool = pools_[&gpu];
    if ((!pool || pool->retired()) && ((needs.lends && net_.cudaIpc) || needs.scratchBytes > 0)) {
      pool.reset();
      pool = cuda::Pool::of(gpu);
    }
    return pool;
  }

  NetState& net_;
  const std::function<void(gloo::transport::GpuMemory&)> probeNics_;
  std::mutex mutex_;
  std::set<const cuda::Gpu*> probed_;
  std::map<const cuda::Gpu*, std::shared_ptr<cuda::Pool>> pools_;
};

}  // namespace

std::unique_ptr<GpuSite> GpuSite::make(NetState& net,
                                       std::function<void(gloo::transport::GpuMemory&)> probeNics) {
  return std::make_unique<Site>(net, std::move(probeNics));
}

}  // namespace regloo
