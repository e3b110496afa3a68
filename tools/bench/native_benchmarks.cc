#include <array>
#include <memory>

#include "tools/bench/benchmark.h"
#include "tools/bench/layout.h"

namespace regloo::tools {

namespace {

using gloo::CollectiveKind;

Operation collective(Workload& workload, const Benchmark& benchmark) {
  const BenchSettings& settings = workload.settings;
  const auto layout = std::make_shared<Layout>(layOut(workload, *benchmark.collective));
  gloo::Call call;
  call.collective = *benchmark.collective;
  call.type = settings.type;
  call.elementSize = workload.elementSize;
  call.input = layout->input;
  call.output = layout->output;
  call.root = settings.root;
  call.op = benchmark.has(Benchmark::kReduces) ? settings.op : gloo::Op::Sum;
  call.algorithm = settings.algorithm;
  call.compression = settings.compression.value_or(gloo::Compression::Auto);
  call.radix = settings.base;
  call.stream = workload.stream();
  switch (call.collective) {
    case CollectiveKind::Alltoallv: call.counts = call.receiveCounts = layout->blocks.data(); break;
    case CollectiveKind::Gatherv:
      call.count = layout->inputCount;
      call.counts = layout->blocks.data();
      break;
    case CollectiveKind::Allgatherv:
    case CollectiveKind::ReduceScatterv: call.counts = layout->blocks.data(); break;
    default: call.count = workload.count;
  }
  gloo::Context& context = *workload.context;
  return {[&context, call, layout] { context.run(call); },
          gloo::toString(context.algorithmFor(call))};
}

// Every rank sends to the next and receives from the one before.
Operation sendRecv(Workload& workload, const Benchmark& /*benchmark*/) {
  gloo::Context& context = *workload.context;
  const int next = (context.rank + 1) % context.size;
  const int previous = (context.rank + context.size - 1) % context.size;
  std::byte* input = workload.allocate(workload.count);
  std::byte* output = workload.allocate(workload.count);
  workload.supply(input, workload.count, workload.payloads.of(context.rank));
  workload.expect(output, workload.count, workload.payloads.of(previous));
  const gloo::DeviceStream stream = workload.stream();
  return {[=, &context, bytes = workload.count * workload.elementSize] {
    const gloo::Work received = context.recvAsync(output, bytes, previous, /*tag=*/0, stream);
    context.send(input, bytes, next, /*tag=*/0, stream);
    received.wait();
  }};
}

constexpr auto kNativeBenchmarks = std::to_array<Benchmark>({
    {"allreduce", CollectiveKind::Allreduce, Benchmark::kReduces, collective},
    {"reduce", CollectiveKind::Reduce, Benchmark::kReduces, collective},
    {"reduce_scatter", CollectiveKind::ReduceScatter,
     Benchmark::kReduces | Benchmark::kBlockPerRank, collective},
    {"reduce_scatterv", CollectiveKind::ReduceScatterv,
     Benchmark::kReduces | Benchmark::kBlockPerRank, collective},
    {"broadcast", CollectiveKind::Broadcast, 0, collective},
    {"allgather", CollectiveKind::Allgather, Benchmark::kBlockPerRank, collective},
    {"allgatherv", CollectiveKind::Allgatherv, Benchmark::kBlockPerRank, collective},
    {"gather", CollectiveKind::Gather, Benchmark::kBlockPerRank, collective},
    {"gatherv", CollectiveKind::Gatherv, Benchmark::kBlockPerRank, collective},
    {"scatter", CollectiveKind::Scatter, Benchmark::kBlockPerRank, collective},
    {"alltoall", CollectiveKind::Alltoall, Benchmark::kBlockPerRank, collective},
    {"alltoallv", CollectiveKind::Alltoallv, Benchmark::kBlockPerRank, collective},
    {"barrier", CollectiveKind::Barrier, Benchmark::kNoData, collective},
    {"sendrecv", std::nullopt, Benchmark::kNeedsPeer, sendRecv},
});

}  // namespace

std::span<const Benchmark> nativeBenchmarks() {
  return kNativeBenchmarks;
}

}  // namespace regloo::tools
