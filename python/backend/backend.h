#pragma once

#include <torch/version.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "python/backend/job.h"
#include "python/core/buffer_cache.h"
#include "python/core/members.h"

#define REGLOO_TORCH_HAS_GATHER_SINGLE (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 214)

namespace regloo::pytorch {

/// One rank's part in a process group. Every call submits a job and returns at once.
class Backend final : public c10d::Backend {
 public:
  using Pending = c10::intrusive_ptr<c10d::Work>;
  using StorePointer = c10::intrusive_ptr<c10d::Store>;

  struct Options final : c10d::Backend::Options {
    Options(std::chrono::milliseconds timeout, bool queued)
        : c10d::Backend::Options(kName, timeout), queued(queued) {}
    bool queued;  ///< CUDA collectives return once they are queued.
  };
  using OptionsPointer = c10::intrusive_ptr<c10d::Backend::Options>;

  static constexpr const char* kName = "regloo";

  /// Where a group's ranks come from. All of them must give the same members.
  struct Origin {
    Members members;      ///< Empty for the default group, and if they are unknown.
    bool global = false;  ///< `members`, or else the group's own ranks, are the default group's.
  };

  Backend(const StorePointer& store, int rank, int size, std::chrono::milliseconds timeout,
          Origin origin, bool queued);

  /// The transport that reaches a rank of this group.
  std::string linkTo(int rank);

  // backend.cc: the group.

  const std::string getBackendName() const override { return kName; }
  OptionsPointer getBackendOptions() override;
  void setTimeout(std::chrono::milliseconds timeout) override;
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return calls_; }
  c10d::ErrorType getError() override;
  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(const StorePointer& store, const std::vector<int>& ranks,
                                          const OptionsPointer& options) override;
  c10::intrusive_ptr<c10d::Backend> merge(const StorePointer& store, const OptionsPointer& options,
                                          const int& rank, const int& size) override;
  void abort() override;
  void shutdown() override;

  // backend.cc: memory that the ranks of a host share.

  bool supportsTensorAlloc(c10::DeviceIndex /*device*/) override { return true; }
  at::Tensor allocateTensor(long size, at::TensorOptions options) override;
  /// Its memory goes back to the system as soon as it is freed.
  at::Tensor zeros(int64_t size, at::ScalarType type, at::Device device);

  // backend.cc: calls that wait for other calls.

  void startCoalescing() override;
  Pending endCoalescing() override;
  Pending barrier(const c10d::BarrierOptions& options) override;
  void monitoredBarrier(const c10d::BarrierOptions& options, bool waitAllRanks) override;

  // calls.cc

  Pending broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  Pending allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  Pending allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  Pending allreduce_coalesced(Tensors& tensors,
                              const c10d::AllreduceCoalescedOptions& options) override;
  Pending allreduceCompressed(const at::Tensor& tensor, const at::Tensor& residual,
                              gloo::Compression compression);
  Pending reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;

  Pending allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& options) override;
  Pending _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override;
  Pending allgather_coalesced(std::vector<Tensors>& outputs, Tensors& inputs,
                              const c10d::AllgatherOptions& options) override;
  Pending allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) override;

  Pending reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                         const c10d::ReduceScatterOptions& options) override;
  Pending _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override;
  Pending reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override;

  Pending gather(std::vector<Tensors>& outputs, Tensors& inputs,
                 const c10d::GatherOptions& options) override;
#if REGLOO_TORCH_HAS_GATHER_SINGLE
  Pending gather_single(at::Tensor& output, at::Tensor& input,
                        const c10d::GatherOptions& options) override;
#endif
  Pending scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                  const c10d::ScatterOptions& options) override;

  Pending alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& outputRows,
                        std::vector<int64_t>& inputRows,
                        const c10d::AllToAllOptions& options) override;
  Pending alltoall(Tensors& outputs, Tensors& inputs,
                   const c10d::AllToAllOptions& options) override;

  Pending send(Tensors& tensors, int toRank, int tag) override;
  Pending recv(Tensors& tensors, int fromRank, int tag) override;
  Pending recvAnysource(Tensors& tensors, int tag) override;

 private:
  struct Request {
    c10d::OpType type;
    const char* title;  ///< For the profiler. Errors use the part after "regloo:".
    const Tensors& inputs;
    const Tensors& results;
    std::chrono::milliseconds timeout = c10d::kUnsetTimeout;
    bool async = true;
  };

  using Build = c10::function_ref<void(Job&)>;

  Pending launch(Job::Kind kind, const Request& request, Build build);
  Pending launch(const Request& request, Build build) {
    return launch(Job::Kind::Collective, request, build);
  }
  bool queuesUnder(const OptionsPointer& options) const;
  Pending launchBarrier(Job::Kind kind, const c10d::BarrierOptions& options);

  const Origin origin_;
  const bool queued_;
  std::shared_ptr<Group> group_;
  const std::shared_ptr<QueuedCopies> copies_ = std::make_shared<QueuedCopies>();
  const std::shared_ptr<BufferCache> buffers_ = std::make_shared<BufferCache>();
  std::atomic<std::chrono::milliseconds> timeout_;
  std::atomic<uint64_t> calls_ = 0;

  std::mutex coalescedMutex_;
  std::optional<std::vector<std::shared_ptr<Job>>> coalesced_;
};

}  // namespace regloo::pytorch
