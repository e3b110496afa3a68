#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "python/shell/plain_sums.h"

namespace regloo::shell {

struct Options final : c10d::Backend::Options {
  Options(const std::string& backend, std::chrono::milliseconds timeout, bool queued)
      : c10d::Backend::Options(backend, timeout), queued(queued) {}
  // Not every release has it.
  virtual c10::intrusive_ptr<c10d::Backend::Options> clone()
      const {  // NOLINT(modernize-use-override)
    return c10::make_intrusive<Options>(*this);
  }

  bool queued;
};

/// A regloo._torch.group.Group.
class Backend final : public c10d::Backend {
 public:
  using OpType = c10d::OpType;
  using Pending = c10::intrusive_ptr<c10d::Work>;
  using Pointer = c10::intrusive_ptr<c10d::Backend>;
  using OptionsPointer = c10::intrusive_ptr<c10d::Backend::Options>;
  using StorePointer = c10::intrusive_ptr<c10d::Store>;

  explicit Backend(const py::object& group)
      : c10d::Backend(group.attr("rank").cast<int>(), group.attr("size").cast<int>()),
        group_(group),
        name_(py::str(group.attr("name"))),
        options_(c10::make_intrusive<shell::Options>(
            name_, std::chrono::milliseconds(group.attr("timeout").cast<int64_t>()),
            group.attr("queued").cast<bool>())) {
    plainSums_.emplace(group_.invoke("describe_short_cut"));
    init();
  }

  const py::object& group() const { return group_.object(); }

  const std::string getBackendName() const override { return name_; }
  OptionsPointer getBackendOptions() override { return options_; }
  void setTimeout(std::chrono::milliseconds timeout) override {
    group_.call("set_timeout", timeout.count());
    options_->timeout = timeout;
  }
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return collectives_; }
  c10d::ErrorType getError() override {
    return group_.call<bool>("has_failed") ? c10d::ErrorType::COMM_ERROR : c10d::ErrorType::SUCCESS;
  }
  void abort() override { group_.call("abort"); }
  void shutdown() override { group_.call("shutdown"); }

  bool supportsSplitting() const override { return true; }
  Pointer split(const StorePointer& store, const std::vector<int>& ranks,
                const OptionsPointer& options) override {
    return derive(options, "split", store, ranks);
  }
  Pointer merge(const StorePointer& store, const OptionsPointer& options, const int& rank,
                const int& size) override {
    return derive(options, "merge", store, rank, size);
  }
  bool supportsShrinking() const override { return true; }
  Pointer shrink(const std::vector<int64_t>& excluded, int /*flags*/,
                 const OptionsPointer& options) override {
    return derive(options, "shrink", excluded);
  }

#ifdef C10D_BACKEND_HAS_RECONFIGURE
  bool supportsReconfigure() const override {
    return true;
  }
  c10d::ReconfigureHandle get_reconfigure_handle() const override {
    return group_.call<std::string>("handle");
  }
  Pending reconfigure(const c10d::ReconfigureOptions& options) override {
    std::tie(rank_, size_) =
        group_.call<std::pair<int, int>>("reconfigure", options.uuid, options.handles,
                                         options.timeout.value_or(c10d::kUnsetTimeout).count());
    collectives_ = 0;
    const py::gil_scoped_acquire gil;
    plainSums_.emplace(group_.invoke("describe_short_cut"));
    return c10::make_intrusive<FinishedWork>(rank_, OpType::UNKNOWN, 0, Tensors());
  }
#endif

  bool supportsTensorAlloc(c10::DeviceIndex /*device*/) override {
    return true;
  }
  at::Tensor allocateTensor(long size, at::TensorOptions options) override {
    return group_.call<at::Tensor>("allocate", size, c10::typeMetaToScalarType(options.dtype()),
                                   options.device());
  }

  void startCoalescing() override {
    group_.call("start_coalescing");
  }
  Pending endCoalescing() override {
    return launch(OpType::COALESCED, Tensors(), "end_coalescing");
  }
  void monitoredBarrier(const c10d::BarrierOptions& options, bool waitAllRanks) override {
    group_.call("monitored_barrier", options.timeout.count(), waitAllRanks);
  }

  Pending broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return launch(OpType::BROADCAST, tensors, "broadcast", tensors, options.rootRank,
                  options.rootTensor, options.timeout.count(), options.asyncOp);
  }
  Pending allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    switch (plainSums_->offer(tensors, options)) {
      case PlainSums::Outcome::Succeeded:
        return c10::make_intrusive<FinishedWork>(rank_, OpType::ALLREDUCE, ++collectives_, tensors);
      case PlainSums::Outcome::Unfinished:
        return launch(OpType::ALLREDUCE, tensors, "finish_short_cut", tensors);
      case PlainSums::Outcome::Declined: break;
    }
    return launch(OpType::ALLREDUCE, tensors, "allreduce", tensors, opOf(options),
                  factorOf(options), options.timeout.count(), options.asyncOp);
  }
  Pending allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return launch(OpType::_ALLREDUCE_SPARSE, tensors, "allreduce", tensors, opOf(options),
                  factorOf(options), options.timeout.count(), options.asyncOp);
  }
  Pending allreduce_coalesced(Tensors& tensors,
                              const c10d::AllreduceCoalescedOptions& options) override {
    return launch(OpType::ALLREDUCE_COALESCED, tensors, "allreduce_coalesced", tensors,
                  opOf(options), factorOf(options), options.timeout.count(), options.asyncOp);
  }
  Pending reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    return launch(OpType::REDUCE, tensors, "reduce", tensors, options.rootRank, opOf(options),
                  factorOf(options), options.timeout.count(), options.asyncOp);
  }
  Pending allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& options) override {
    return launch(OpType::ALLGATHER, outputs, "allgather", outputs, inputs, options.timeout.count(),
                  options.asyncOp);
  }
  Pending _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override {
    return launch(OpType::_ALLGATHER_BASE, output, "allgather_single", Tensors{output},
                  Tensors{input}, options.timeout.count(), options.asyncOp);
  }
  Pending allgather_coalesced(std::vector<Tensors>& outputs, Tensors& inputs,
                              const c10d::AllgatherOptions& options) override {
    return launch(OpType::ALLGATHER_COALESCED, outputs, "allgather_coalesced", outputs, inputs,
                  options.timeout.count(), options.asyncOp);
  }
  Pending allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) override {
    return launch(OpType::COALESCED, outputs, "allgather_single", outputs, inputs,
                  options.timeout.count(), options.asyncOp);
  }
  Pending reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                         const c10d::ReduceScatterOptions& options) override {
    return launch(OpType::REDUCE_SCATTER, outputs, "reduce_scatter", outputs, inputs, opOf(options),
                  factorOf(options), options.timeout.count(), options.asyncOp);
  }
  Pending _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override {
    return launch(OpType::_REDUCE_SCATTER_BASE, output, "reduce_scatter_single", Tensors{output},
                  Tensors{input}, opOf(options), factorOf(options), options.timeout.count(),
                  options.asyncOp);
  }
  Pending reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override {
    return launch(OpType::COALESCED, outputs, "reduce_scatter_single", outputs, inputs,
                  opOf(options), factorOf(options), options.timeout.count(), options.asyncOp);
  }
  Pending gather(std::vector<Tensors>& outputs, Tensors& inputs,
                 const c10d::GatherOptions& options) override {
    return launch(OpType::GATHER, outputs, "gather", outputs, inputs, options.rootRank,
                  options.timeout.count(), options.asyncOp);
  }
#if REGLOO_TORCH_RELEASE >= 214
  Pending gather_single(at::Tensor& output, at::Tensor& input,
                        const c10d::GatherOptions& options) override {
    return launch(OpType::GATHER, output, "gather_single", output, input, options.rootRank,
                  options.timeout.count(), options.asyncOp);
  }
#endif
  Pending scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                  const c10d::ScatterOptions& options) override {
    return launch(OpType::SCATTER, outputs, "scatter", outputs, inputs, options.rootRank,
                  options.timeout.count(), options.asyncOp);
  }
  Pending alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& outputRows,
                        std::vector<int64_t>& inputRows,
                        const c10d::AllToAllOptions& options) override {
    return launch(OpType::ALLTOALL_BASE, output, "alltoall_single", output, input, outputRows,
                  inputRows, options.timeout.count(), options.asyncOp);
  }
  Pending alltoall(Tensors& outputs, Tensors& inputs,
                   const c10d::AllToAllOptions& options) override {
    return launch(OpType::ALLTOALL, outputs, "alltoall", outputs, inputs, options.timeout.count(),
                  options.asyncOp);
  }
  Pending barrier(const c10d::BarrierOptions& options) override {
    return launch(OpType::BARRIER, Tensors(), "barrier", options.timeout.count(), options.asyncOp);
  }
  Pending send(Tensors& tensors, int toRank, int tag) override {
    return launch(OpType::SEND, tensors, "send", tensors, toRank, tag);
  }
  Pending recv(Tensors& tensors, int fromRank, int tag) override {
    return launch(OpType::RECV, tensors, "recv", tensors, fromRank, tag);
  }
  Pending recvAnysource(Tensors& tensors, int tag) override {
    return launch(OpType::RECVANYSOURCE, tensors, "recv", tensors, nullptr, tag);
  }

 private:
  static int opOf(const auto& options) {
    return options.reduceOp.op_;
  }

  static std::variant<std::nullptr_t, double, at::Tensor> factorOf(const auto& options) {
    const auto* const factor =
        dynamic_cast<c10d::NCCLPreMulSumSupplement*>(options.reduceOp.supplement_.get());
    if (factor == nullptr) {
      return nullptr;
    }
    if (factor->tensor_factor.defined()) {
      return factor->tensor_factor;
    }
    return factor->double_factor;
  }

  static Tensors joined(const at::Tensor& tensor) {
    return {tensor};
  }
  static Tensors joined(const Tensors& tensors) {
    return tensors;
  }
  static Tensors joined(const std::vector<Tensors>& lists) {
    Tensors all;
    for (const Tensors& list : lists) {
      all.insert(all.end(), list.begin(), list.end());
    }
    return all;
  }

  Pending launch(OpType type, const auto& results, const char* method, const auto&... arguments) {
    const py::gil_scoped_acquire gil;
    py::object job = group_.invoke(method, arguments...);
    // Ranks compare these numbers, and need not have the same messages.
    const uint64_t number = c10d::isP2POp(type) ? collectives_.load() : ++collectives_;
    if (job.is_none()) {
      return c10::make_intrusive<FinishedWork>(rank_, type, number, joined(results));
    }
    return c10::make_intrusive<Work>(rank_, type, number, std::move(job));
  }

  Pointer derive(const OptionsPointer& options, const char* method, const auto&... arguments) {
    const auto* const ours = dynamic_cast<const shell::Options*>(options.get());
    const py::gil_scoped_acquire gil;
    const py::object group = group_.invoke(method, arguments...,
                                           (options ? options->timeout : options_->timeout).count(),
                                           ours != nullptr ? ours->queued : options_->queued);
    return group.is_none() ? Pointer() : Pointer(c10::make_intrusive<Backend>(group));
  }

  Script group_;
  std::optional<PlainSums> plainSums_;
  const std::string name_;
  const c10::intrusive_ptr<shell::Options> options_;
  std::atomic<uint64_t> collectives_ = 0;
};

}  // namespace regloo::shell
