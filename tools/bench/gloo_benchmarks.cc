#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "gloo/allgather.h"
#include "gloo/allgather_ring.h"
#include "gloo/allgatherv.h"
#include "gloo/allreduce.h"
#include "gloo/allreduce_bcube.h"
#include "gloo/allreduce_halving_doubling.h"
#include "gloo/allreduce_local.h"
#include "gloo/allreduce_ring.h"
#include "gloo/allreduce_ring_chunked.h"
#include "gloo/alltoall.h"
#include "gloo/alltoallv.h"
#include "gloo/barrier_all_to_all.h"
#include "gloo/barrier_all_to_one.h"
#include "gloo/broadcast.h"
#include "gloo/broadcast_one_to_all.h"
#include "gloo/math.h"
#include "gloo/pairwise_exchange.h"
#include "gloo/reduce.h"
#include "gloo/reduce_scatter.h"
#include "gloo/scatter.h"
#include "gloo/types.h"
#include "tools/bench/benchmark.h"
#include "tools/bench/gloo_classes.h"
#include "tools/bench/layout.h"

namespace regloo::tools {

namespace {

using gloo::CollectiveKind;

// Adapts one of Gloo's functions, so that its options are built once and then run many times.
template <typename Options, typename Function>
Operation calling(std::shared_ptr<Options> options, Function* function) {
  return {[options = std::move(options), function] { function(*options); }};
}

// The benchmarks that depend on the element type.
template <typename T>
struct Typed {
  static constexpr void (*kSum)(void*, const void*, const void*, size_t) = &gloo::sum<T>;

  static Operation allreduceLocal(Workload& workload, const Benchmark& /*benchmark*/) {
    const int count = narrow(workload.count);
    return running<gloo::AllreduceLocal<T>>(workload, operands<T>(workload, 0, 1, count, 0, count),
                                            count);
  }

  static Operation reduceScatter(Workload& workload, const Benchmark& /*benchmark*/) {
    const int count = narrow(workload.count);
    const int rank = workload.context->rank;
    const int ranks = workload.context->size;
    const auto start = [&](int block) { return workload.count * block / ranks; };
    std::vector<int> shares(ranks);
    for (int block = 0; block < ranks; block++) {
      shares[block] = narrow(start(block + 1) - start(block));
    }
    return running<gloo::ReduceScatterHalvingDoubling<T>>(
        workload, operands<T>(workload, rank, ranks, count, start(rank), shares[rank]), count,
        shares);
  }

  static Operation allgatherRing(Workload& workload, const Benchmark& /*benchmark*/) {
    const int count = narrow(workload.count);
    const int inputs = workload.settings.inputs;
    const int sources = workload.context->size * inputs;
    std::byte* output = workload.allocate(workload.count * sources);
    std::vector<const T*> pointers;
    for (int source = 0; source < sources; source++) {
      workload.expect(output + source * workload.count * sizeof(T), count,
                      workload.payloads.of(source));
      if (source / inputs == workload.context->rank) {
        std::byte* input = workload.allocate(count);
        workload.supply(input, count, workload.payloads.of(source));
        pointers.push_back(as<T>(input));
      }
    }
    return running<gloo::AllgatherRing<T>>(workload, pointers, as<T>(output), count);
  }

  static Operation allreduce(Workload& workload, const Benchmark& /*benchmark*/) {
    auto options = std::make_shared<gloo::AllreduceOptions>(workload.context);
    options->setOutputs(allreduceOperands<T>(workload), workload.count);
    options->setAlgorithm(gloo::AllreduceOptions::Algorithm::RING);
    options->setReduceFunction(kSum);
    return calling(options, gloo::allreduce);
  }

  template <typename Options>
  static std::shared_ptr<Options> plainOptions(Workload& workload, const Benchmark& benchmark) {
    const Layout layout = layOut(workload, *benchmark.collective);
    auto options = std::make_shared<Options>(workload.context);
    if (layout.input != nullptr || benchmark.collective != CollectiveKind::Broadcast) {
      options->setInput(as<T>(layout.input), layout.inputCount);
    }
    options->setOutput(as<T>(layout.output), layout.outputCount);
    return options;
  }

  static Operation allgather(Workload& workload, const Benchmark& benchmark) {
    return calling(plainOptions<gloo::AllgatherOptions>(workload, benchmark), gloo::allgather);
  }

  static Operation alltoall(Workload& workload, const Benchmark& benchmark) {
    return calling(plainOptions<gloo::AlltoallOptions>(workload, benchmark), gloo::alltoall);
  }

  static Operation broadcast(Workload& workload, const Benchmark& benchmark) {
    auto options = plainOptions<gloo::BroadcastOptions>(workload, benchmark);
    options->setRoot(workload.settings.root);
    return calling(options, gloo::broadcast);
  }

  static Operation reduce(Workload& workload, const Benchmark& benchmark) {
    auto options = plainOptions<gloo::ReduceOptions>(workload, benchmark);
    options->setRoot(workload.settings.root);
    options->setReduceFunction(kSum);
    return calling(options, gloo::reduce);
  }

  static Operation allgatherv(Workload& workload, const Benchmark& benchmark) {
    const Layout layout = layOut(workload, *benchmark.collective);
    auto options = std::make_shared<gloo::AllgathervOptions>(workload.context);
    options->setInput(as<T>(layout.input), layout.inputCount);
    options->setOutput(as<T>(layout.output), layout.blocks);
    return calling(options, gloo::allgatherv);
  }

  static Operation alltoallv(Workload& workload, const Benchmark& benchmark) {
    const Layout layout = layOut(workload, *benchmark.collective);
    const std::vector<int64_t> blocks(layout.blocks.begin(), layout.blocks.end());
    auto options = std::make_shared<gloo::AlltoallvOptions>(workload.context);
    options->setInput(as<T>(layout.input), blocks);
    options->setOutput(as<T>(layout.output), blocks);
    return calling(options, gloo::alltoallv);
  }

  static Operation scatter(Workload& workload, const Benchmark& benchmark) {
    const Layout layout = layOut(workload, *benchmark.collective);
    auto options = std::make_shared<gloo::ScatterOptions>(workload.context);
    if (workload.context->rank == workload.settings.root) {
      std::vector<T*> blocks(workload.context->size);
      for (size_t block = 0; block < blocks.size(); block++) {
        blocks[block] = as<T>(layout.input) + block * workload.count;
      }
      options->setInputs(blocks, workload.count);
    }
    options->setOutput(as<T>(layout.output), layout.outputCount);
    options->setRoot(workload.settings.root);
    return calling(options, gloo::scatter);
  }
};

using Single = Typed<float>;
using Half = Typed<gloo::float16>;

Operation barrierAllToAll(Workload& workload, const Benchmark& /*benchmark*/) {
  return running<gloo::BarrierAllToAll>(workload);
}

Operation barrierAllToOne(Workload& workload, const Benchmark& /*benchmark*/) {
  return running<gloo::BarrierAllToOne>(workload, workload.settings.root);
}

// It moves memory of its own, so there is nothing to verify.
Operation pairwiseExchange(Workload& workload, const Benchmark& /*benchmark*/) {
  return running<gloo::PairwiseExchange>(workload, narrow(workload.count * workload.elementSize),
                                         workload.settings.destinations);
}

using SharedBuffer = std::shared_ptr<gloo::transport::UnboundBuffer>;

// Rank 0 sends, and rank 1 sends back what it got.
Operation roundTrip(Workload& workload, const Benchmark& /*benchmark*/) {
  gloo::Context& context = *workload.context;
  const size_t bytes = workload.count * workload.elementSize;
  std::byte* output = workload.allocate(workload.count);
  workload.expect(output, workload.count, workload.payloads.of(0));
  const SharedBuffer in = context.createUnboundBuffer(output, bytes);
  if (context.rank == 1) {
    return {[in] {
      in->recv(0, /*slot=*/0);
      in->waitRecv();
      in->send(0, /*slot=*/0);
      in->waitSend();
    }};
  }
  std::byte* input = workload.allocate(workload.count);
  workload.supply(input, workload.count, workload.payloads.of(0));
  const SharedBuffer out = context.createUnboundBuffer(input, bytes);
  return {[in, out] {
    in->recv(1, /*slot=*/0);
    out->send(1, /*slot=*/0);
    out->waitSend();
    in->waitRecv();
  }};
}

// Rank 0 sends many messages to rank 1, waiting either for each or for all. They have memory of
// their own up to a limit, beyond which they take turns.
template <bool Overlapped>
Operation stress(Workload& workload, const Benchmark& /*benchmark*/) {
  constexpr size_t kMemoryLimit = size_t{256} << 20;
  const size_t messages = workload.settings.messages;
  const size_t bytes = workload.count * workload.elementSize;
  const size_t places = std::clamp<size_t>(kMemoryLimit / std::max<size_t>(bytes, 1), 1, messages);
  const size_t window = Overlapped ? places : 1;
  const bool sends = workload.context->rank == 0;

  std::byte* data = workload.allocate(places * workload.count);
  if (sends) {
    workload.supply(data, places * workload.count, workload.payloads.of(0));
  } else {
    workload.expect(data, places * workload.count, workload.payloads.of(0));
  }
  const SharedBuffer buffer = workload.context->createUnboundBuffer(data, places * bytes);
  const auto call = [=] {
    for (size_t first = 0; first < messages; first += window) {
      const size_t end = std::min(messages, first + window);
      for (size_t message = first; message < end; message++) {
        const size_t offset = message % places * bytes;
        sends ? buffer->send(1, /*slot=*/0, offset, bytes)
              : buffer->recv(0, /*slot=*/0, offset, bytes);
      }
      for (size_t message = first; message < end; message++) {
        sends ? buffer->waitSend() : buffer->waitRecv();
      }
    }
  };
  return {.call = call, .messages = messages};
}

constexpr unsigned kReduces = Benchmark::kReduces;
constexpr unsigned kBlocks = Benchmark::kBlockPerRank;
constexpr unsigned kInputs = Benchmark::kManyInputs;

constexpr auto kGlooBenchmarks = std::to_array<Benchmark>({
    {"allreduce_ring", CollectiveKind::Allreduce, kReduces | kInputs,
     kAllreduceClass<gloo::AllreduceRing>},
    {"allreduce_ring_chunked", CollectiveKind::Allreduce, kReduces | kInputs,
     kAllreduceClass<gloo::AllreduceRingChunked>},
    {"allreduce_halving_doubling", CollectiveKind::Allreduce, kReduces | kInputs,
     kAllreduceClass<gloo::AllreduceHalvingDoubling>},
    {"allreduce_bcube", CollectiveKind::Allreduce, kReduces | kInputs,
     kAllreduceClass<gloo::AllreduceBcube>},
    {"allreduce_local", std::nullopt, kReduces | kInputs,
     byType<Single::allreduceLocal, Half::allreduceLocal>},
    {"allgather_ring", CollectiveKind::Allgather, kBlocks | kInputs,
     byType<Single::allgatherRing, Half::allgatherRing>},
    {"reduce_scatter", CollectiveKind::ReduceScatter, kReduces | kInputs,
     byType<Single::reduceScatter, Half::reduceScatter>},
    {"broadcast_one_to_all", CollectiveKind::Broadcast, kInputs,
     kBroadcastClass<gloo::BroadcastOneToAll>},
    {"barrier_all_to_all", CollectiveKind::Barrier, Benchmark::kNoData, barrierAllToAll},
    {"barrier_all_to_one", CollectiveKind::Barrier, Benchmark::kNoData, barrierAllToOne},
    {"pairwise_exchange", std::nullopt, Benchmark::kNeedsPeer, pairwiseExchange},
    {"new_allreduce_ring", CollectiveKind::Allreduce, kReduces | kInputs,
     byType<Single::allreduce, Half::allreduce>},
    {"allgather", CollectiveKind::Allgather, kBlocks, byType<Single::allgather, Half::allgather>},
    {"allgather_v", CollectiveKind::Allgatherv, kBlocks,
     byType<Single::allgatherv, Half::allgatherv>},
    {"alltoall", CollectiveKind::Alltoall, kBlocks, byType<Single::alltoall, Half::alltoall>},
    {"alltoall_v", CollectiveKind::Alltoallv, kBlocks, byType<Single::alltoallv, Half::alltoallv>},
    {"broadcast", CollectiveKind::Broadcast, 0, byType<Single::broadcast, Half::broadcast>},
    {"reduce", CollectiveKind::Reduce, kReduces, byType<Single::reduce, Half::reduce>},
    {"scatter", CollectiveKind::Scatter, kBlocks, byType<Single::scatter, Half::scatter>},
    {"sendrecv_roundtrip", std::nullopt, Benchmark::kTwoRanks, roundTrip},
    {"sendrecv_stress", std::nullopt, Benchmark::kTwoRanks, stress<false>},
    {"isendirecv_stress", std::nullopt, Benchmark::kTwoRanks, stress<true>},
});

}  // namespace

std::span<const Benchmark> glooBenchmarks() {
  return kGlooBenchmarks;
}

}  // namespace regloo::tools
