// From each of torch's spellings of a call to the collective that it is.

#include "python/backend/backend.h"
#include "python/backend/collectives.h"
#include "python/backend/errors.h"
#include "python/backend/messages.h"

namespace regloo::pytorch {
namespace {

using c10d::OpType;
using collectives::Blocks;

// These lists once had an entry for each GPU of the process.
template <typename Entry>
const Entry& only(const std::vector<Entry>& entries) {
  require(entries.size() == 1, "it takes one tensor or list on each rank, but got ",
          entries.size());
  return entries.front();
}

Tensors joined(const std::vector<Tensors>& lists) {
  Tensors all;
  for (const Tensors& list : lists) {
    all.insert(all.end(), list.begin(), list.end());
  }
  return all;
}

void requirePairs(const Tensors& outputs, const Tensors& inputs) {
  require(outputs.size() == inputs.size(), "it got ", inputs.size(), " inputs, but ",
          outputs.size(), " outputs");
}

}  // namespace

Backend::Pending Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  return launch(
      {OpType::BROADCAST, "regloo:broadcast", tensors, tensors, options.timeout, options.asyncOp},
      [&](Job& job) { collectives::broadcast(job, only(tensors), options.rootRank); });
}

Backend::Pending Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  return launch(
      {OpType::ALLREDUCE, "regloo:all_reduce", tensors, tensors, options.timeout, options.asyncOp},
      [&](Job& job) {
        if (only(tensors).is_sparse()) {
          collectives::allreduceSparse(job, tensors[0], options.reduceOp);
        } else {
          collectives::allreduce(job, tensors, options.reduceOp);
        }
      });
}

Backend::Pending Backend::allreduce_sparse(Tensors& tensors,
                                           const c10d::AllreduceOptions& options) {
  return allreduce(tensors, options);
}

Backend::Pending Backend::allreduce_coalesced(Tensors& tensors,
                                              const c10d::AllreduceCoalescedOptions& options) {
  return launch({OpType::ALLREDUCE_COALESCED, "regloo:all_reduce", tensors, tensors,
                 options.timeout, options.asyncOp},
                [&](Job& job) { collectives::allreduce(job, tensors, options.reduceOp); });
}

Backend::Pending Backend::allreduceCompressed(const at::Tensor& tensor, const at::Tensor& residual,
                                              gloo::Compression compression) {
  const Tensors tensors{tensor};
  return launch({OpType::ALLREDUCE, "regloo:all_reduce", tensors, tensors}, [&](Job& job) {
    collectives::allreduceCompressed(job, tensor, residual, compression);
  });
}

Backend::Pending Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  return launch(
      {OpType::REDUCE, "regloo:reduce", tensors, tensors, options.timeout, options.asyncOp},
      [&](Job& job) {
        collectives::reduce(job, only(tensors), options.reduceOp, options.rootRank);
      });
}

Backend::Pending Backend::allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                                    const c10d::AllgatherOptions& options) {
  return launch({OpType::ALLGATHER, "regloo:all_gather", inputs, joined(outputs), options.timeout,
                 options.asyncOp},
                [&](Job& job) {
                  collectives::allgather(job, Blocks::listed(job, only(outputs)), only(inputs));
                });
}

Backend::Pending Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                          const c10d::AllgatherOptions& options) {
  return launch({OpType::_ALLGATHER_BASE, "regloo:all_gather", Tensors{input}, Tensors{output},
                 options.timeout, options.asyncOp},
                [&](Job& job) { collectives::allgather(job, Blocks::even(job, output), input); });
}

Backend::Pending Backend::allgather_coalesced(std::vector<Tensors>& outputs, Tensors& inputs,
                                              const c10d::AllgatherOptions& options) {
  return launch({OpType::ALLGATHER_COALESCED, "regloo:all_gather", inputs, joined(outputs),
                 options.timeout, options.asyncOp},
                [&](Job& job) {
                  require(!inputs.empty(), "it got no input");
                  collectives::allgather(job, Blocks::listed(job, outputs), inputs);
                });
}

Backend::Pending Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                          const c10d::AllgatherOptions& options) {
  return launch(
      {OpType::COALESCED, "regloo:all_gather", inputs, outputs, options.timeout, options.asyncOp},
      [&](Job& job) {
        requirePairs(outputs, inputs);
        for (size_t i = 0; i < inputs.size(); i++) {
          collectives::allgather(job, Blocks::even(job, outputs[i]), inputs[i]);
        }
      });
}

Backend::Pending Backend::reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                                         const c10d::ReduceScatterOptions& options) {
  return launch({OpType::REDUCE_SCATTER, "regloo:reduce_scatter", joined(inputs), outputs,
                 options.timeout, options.asyncOp},
                [&](Job& job) {
                  collectives::reduceScatter(job, only(outputs), Blocks::listed(job, only(inputs)),
                                             options.reduceOp);
                });
}

Backend::Pending Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                               const c10d::ReduceScatterOptions& options) {
  return launch({OpType::_REDUCE_SCATTER_BASE, "regloo:reduce_scatter", Tensors{input},
                 Tensors{output}, options.timeout, options.asyncOp},
                [&](Job& job) {
                  collectives::reduceScatter(job, output, Blocks::even(job, input),
                                             options.reduceOp);
                });
}

Backend::Pending Backend::reduce_scatter_tensor_coalesced(
    Tensors& outputs, Tensors& inputs, const c10d::ReduceScatterOptions& options) {
  return launch({OpType::COALESCED, "regloo:reduce_scatter", inputs, outputs, options.timeout,
                 options.asyncOp},
                [&](Job& job) {
                  requirePairs(outputs, inputs);
                  for (size_t i = 0; i < inputs.size(); i++) {
                    collectives::reduceScatter(job, outputs[i], Blocks::even(job, inputs[i]),
                                               options.reduceOp);
                  }
                });
}

Backend::Pending Backend::gather(std::vector<Tensors>& outputs, Tensors& inputs,
                                 const c10d::GatherOptions& options) {
  return launch(
      {OpType::GATHER, "regloo:gather", inputs, joined(outputs), options.timeout, options.asyncOp},
      [&](Job& job) {
        const bool root = rank_ == options.rootRank;
        collectives::gather(job, root ? Blocks::listed(job, only(outputs)) : Blocks(), only(inputs),
                            options.rootRank);
      });
}

#if REGLOO_TORCH_HAS_GATHER_SINGLE
Backend::Pending Backend::gather_single(at::Tensor& output, at::Tensor& input,
                                        const c10d::GatherOptions& options) {
  return launch({OpType::GATHER, "regloo:gather", Tensors{input}, Tensors{output}, options.timeout,
                 options.asyncOp},
                [&](Job& job) {
                  const bool root = rank_ == options.rootRank;
                  collectives::gather(job, root ? Blocks::even(job, output) : Blocks(), input,
                                      options.rootRank);
                });
}
#endif

Backend::Pending Backend::scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                                  const c10d::ScatterOptions& options) {
  return launch(
      {OpType::SCATTER, "regloo:scatter", outputs, outputs, options.timeout, options.asyncOp},
      [&](Job& job) {
        const bool root = rank_ == options.rootRank;
        collectives::scatter(job, only(outputs),
                             root ? Blocks::listed(job, only(inputs)) : Blocks(), options.rootRank);
      });
}

Backend::Pending Backend::alltoall_base(at::Tensor& output, at::Tensor& input,
                                        std::vector<int64_t>& outputRows,
                                        std::vector<int64_t>& inputRows,
                                        const c10d::AllToAllOptions& options) {
  return launch({OpType::ALLTOALL_BASE, "regloo:all_to_all", Tensors{input}, Tensors{output},
                 options.timeout, options.asyncOp},
                [&](Job& job) {
                  collectives::alltoall(job, Blocks::ofRows(job, output, outputRows),
                                        Blocks::ofRows(job, input, inputRows),
                                        !outputRows.empty() || !inputRows.empty());
                });
}

Backend::Pending Backend::alltoall(Tensors& outputs, Tensors& inputs,
                                   const c10d::AllToAllOptions& options) {
  return launch(
      {OpType::ALLTOALL, "regloo:all_to_all", inputs, outputs, options.timeout, options.asyncOp},
      [&](Job& job) {
        collectives::alltoall(job, Blocks::listed(job, outputs), Blocks::listed(job, inputs), true);
      });
}

Backend::Pending Backend::send(Tensors& tensors, int toRank, int tag) {
  return launch(Job::Kind::Send, {OpType::SEND, "regloo:send", tensors, tensors},
                [&](Job& job) { messages::send(job, only(tensors), toRank, tag); });
}

Backend::Pending Backend::recv(Tensors& tensors, int fromRank, int tag) {
  return launch(Job::Kind::Receive, {OpType::RECV, "regloo:recv", tensors, tensors},
                [&](Job& job) { messages::receive(job, only(tensors), fromRank, tag); });
}

Backend::Pending Backend::recvAnysource(Tensors& tensors, int tag) {
  return launch(Job::Kind::Receive, {OpType::RECVANYSOURCE, "regloo:recv", tensors, tensors},
                [&](Job& job) { messages::receive(job, only(tensors), gloo::kAnySource, tag); });
}

}  // namespace regloo::pytorch
