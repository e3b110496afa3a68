// Gloo's function-style collectives. Each checks what only its options know, and makes one call.

#include <cstring>
#include <numeric>

#include "api/compat/local_buffers.h"
#include "gloo/allgather.h"
#include "gloo/allgatherv.h"
#include "gloo/allreduce.h"
#include "gloo/alltoall.h"
#include "gloo/alltoallv.h"
#include "gloo/barrier.h"
#include "gloo/broadcast.h"
#include "gloo/gather.h"
#include "gloo/gatherv.h"
#include "gloo/reduce.h"
#include "gloo/scatter.h"

GLOO_NAMESPACE_BEGIN
namespace {

// Gloo begins by copying the input to its place in the output, so it may lie anywhere in there.
void moveIntoPlace(Call& call, const detail::Buffers& output, size_t place, size_t count) {
  const auto offset =
      reinterpret_cast<uintptr_t>(call.input) - reinterpret_cast<uintptr_t>(call.output);
  if (call.output != nullptr && offset < output.bytes() && offset != place * call.elementSize) {
    call.input = std::memmove(static_cast<char*>(call.output) + place * call.elementSize,
                              call.input, count * call.elementSize);
  }
}

}  // namespace

void allreduce(const AllreduceOptions& opts) {
  Context& context = opts.context();
  Call call = opts.reducingCall();
  if (call.algorithm == AlgorithmKind::Bcube) {
    call.radix = context.base;
    call.segmentBytes = 0;  // Gloo's ignores it, so programs may set one that is far too small.
  }
  const detail::Buffers& inputs = opts.inputs_.empty() ? opts.outputs_ : opts.inputs_;
  if (inputs.count() > 1 || opts.outputs_.count() > 1) {
    return regloo::allreduceSeveral(context, call, inputs, opts.outputs_);
  }
  context.run(call);
}

void reduce(ReduceOptions& opts) {
  const bool root = opts.isRoot();
  Call call = opts.reducingCall();
  call.output = root ? call.output : nullptr;
  opts.context().run(call);
}

void broadcast(BroadcastOptions& opts) {
  const bool root = opts.isRoot();
  Call call = opts.callOf(opts.elements(opts.outputs_));
  if (opts.inputs_.empty()) {
    call.input = call.output;
  } else if (root) {
    opts.requireElements(opts.inputs_, call.count, "as many as the output");
    moveIntoPlace(call, opts.outputs_, 0, call.count);
  } else {
    opts.reject(MakeString("it has an input, but only the root, rank ", call.root, ", may"));
  }
  opts.context().run(call);
}

void allgather(AllgatherOptions& opts) {
  Context& context = opts.context();
  const bool inPlace = opts.inputs_.empty();
  Call call = opts.callOf(inPlace ? opts.elements(opts.outputs_) / context.size
                                  : opts.elements(opts.inputs_));
  opts.requireElements(opts.outputs_, call.count * context.size, "an equal part for each rank");
  if (inPlace) {
    call.input = regloo::outputAt(call, call.count * context.rank);
  } else {
    moveIntoPlace(call, opts.outputs_, call.count * context.rank, call.count);
  }
  context.run(call);
}

void allgatherv(AllgathervOptions& opts) {
  Context& context = opts.context();
  opts.requireRoom(opts.outputs_, opts.outputCounts_);
  Call call = opts.callOf(0);
  call.counts = opts.outputCounts_.data();
  const size_t* const own = call.counts + context.rank;
  const size_t before = std::accumulate(call.counts, own, size_t{0});
  if (opts.inputs_.empty()) {
    call.input = regloo::outputAt(call, before);
  } else {
    opts.requireElements(opts.inputs_, *own, "this rank's count");
    moveIntoPlace(call, opts.outputs_, before, *own);
  }
  context.run(call);
}

void gather(GatherOptions& opts) {
  Context& context = opts.context();
  const Call call = opts.callOf(opts.elements(opts.inputs_));
  if (opts.isRoot()) {
    opts.requireElements(opts.outputs_, call.count * context.size, "an equal part for each rank");
  }
  context.run(call);
}

void gatherv(GathervOptions& opts) {
  Context& context = opts.context();
  const bool root = opts.isRoot();
  if (root || opts.outputs_.empty()) {
    opts.requireRoom(opts.outputs_, opts.outputCounts_);
  }
  Call call = opts.callOf(opts.outputCounts_[context.rank]);
  call.counts = opts.outputCounts_.data();
  const size_t given = opts.inputs_.empty() ? 0 : opts.elements(opts.inputs_);
  if (root ? given != call.count : given < call.count) {
    opts.requireElements(opts.inputs_, call.count, "this rank's count");
  }
  context.run(call);
}

void scatter(ScatterOptions& opts) {
  Context& context = opts.context();
  Call call = opts.callOf(opts.elements(opts.outputs_));
  if (!opts.isRoot()) {
    return context.run(call);
  }
  const detail::Buffers& inputs = opts.inputs_;
  if (inputs.count() != static_cast<size_t>(context.size)) {
    opts.reject(MakeString("the root has ", inputs.count(), " inputs, but needs one for each of ",
                           context.size, " ranks. Call setInputs"));
  }
  opts.requireElements(inputs, call.count, "as many as the output");
  if (context.algorithmFor(call) == AlgorithmKind::Direct) {
    const std::vector<const void*> blocks = regloo::addressesOf(inputs);
    call.inputBlocks = blocks.data();
    return context.run(call);
  }
  // The other algorithms are chosen for small blocks, and send several in one message.
  std::vector<char> packed(inputs.count() * inputs.bytes());
  regloo::pack(inputs, packed.data());
  call.input = packed.data();
  context.run(call);
}

void alltoall(AlltoallOptions& opts) {
  Context& context = opts.context();
  const Call call = opts.callOf(opts.elements(opts.inputs_) / context.size);
  opts.requireElements(opts.inputs_, call.count * context.size, "an equal part for each rank");
  opts.requireElements(opts.outputs_, call.count * context.size, "as many as the input");
  context.run(call);
}

std::vector<size_t> AlltoallvOptions::checked(const std::vector<int64_t>& counts) const {
  for (size_t rank = 0; rank < counts.size(); rank++) {
    if (counts[rank] < 0) {
      reject(MakeString("the count for rank ", rank, " is ", counts[rank],
                        ", but must not be negative"));
    }
  }
  std::vector<size_t> converted(counts.begin(), counts.end());
  requireOneForEachRank(converted);
  return converted;
}

void alltoallv(AlltoallvOptions& opts) {
  opts.requireRoom(opts.inputs_, opts.inputCounts_);
  opts.requireRoom(opts.outputs_, opts.outputCounts_);
  Call call = opts.callOf(0);
  call.counts = opts.inputCounts_.data();
  call.receiveCounts = opts.outputCounts_.data();
  opts.context().run(call);
}

void barrier(BarrierOptions& opts) {
  opts.context().run(opts.call_);
}

GLOO_NAMESPACE_END
