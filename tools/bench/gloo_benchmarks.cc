#include <algorithm>
#include <array>
#include <climits>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "gloo/allreduce.h"
#include "gloo/math.h"
#include "gloo/types.h"
#include "tools/bench/benchmark.h"
#include "tools/bench/layout.h"

namespace regloo::tools {

namespace {

using gloo::CollectiveKind;

template <typename T>
T* as(std::byte* data) {
  return reinterpret_cast<T*>(data);
}

// Adapts one of Gloo's functions, so that its options are built once and then run many times.
template <typename Options, typename Function>
Operation calling(std::shared_ptr<Options> options, Function* function) {
  return {[options = std::move(options), function] { function(*options); }};
}

// The benchmarks that depend on the element type.
template <typename T>
struct Typed {
  static constexpr void (*kSum)(void*, const void*, const void*, size_t) = &gloo::sum<T>;

  // Buffers of `count` operands. In each, `length` results from `start` on must end up in front.
  static std::vector<T*> operands(Workload& workload, int rank, int ranks, size_t count,
                                  size_t start, size_t length) {
    const int inputs = workload.settings.inputs;
    const Operands operands(workload.settings.type, gloo::Op::Sum, ranks * inputs);
    const Series result = operands.reduced().from(start);
    std::vector<T*> pointers;
    for (int input = 0; input < inputs; input++) {
      std::byte* data = workload.allocate(count);
      workload.supply(data, count, operands.of(rank * inputs + input));
      workload.expect(data, length, result);
      pointers.push_back(as<T>(data));
    }
    return pointers;
  }

  static std::vector<T*> allreduceOperands(Workload& workload) {
    const gloo::Context& context = *workload.context;
    return operands(workload, context.rank, context.size, workload.count, 0, workload.count);
  }

  static Operation allreduce(Workload& workload, const Benchmark& /*benchmark*/) {
    auto options = std::make_shared<gloo::AllreduceOptions>(workload.context);
    options->setOutputs(allreduceOperands(workload), workload.count);
    options->setAlgorithm(gloo::AllreduceOptions::Algorithm::RING);
    options->setReduceFunction(kSum);
    return calling(options, gloo::allreduce);
  }
};

using Single = Typed<float>;
using Half = Typed<gloo::float16>;

template <auto ForSingle, auto ForHalf>
Operation byType(Workload& workload, const Benchmark& benchmark) {
  return (workload.settings.type == gloo::DataType::Float16 ? ForHalf : ForSingle)(workload,
                                                                                   benchmark);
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
constexpr unsigned kInputs = Benchmark::kManyInputs;

constexpr auto kBenchmarks = std::to_array<Benchmark>({
    {"new_allreduce_ring", CollectiveKind::Allreduce, kReduces | kInputs,
     byType<Single::allreduce, Half::allreduce>},
    {"sendrecv_roundtrip", std::nullopt, Benchmark::kTwoRanks, roundTrip},
    {"sendrecv_stress", std::nullopt, Benchmark::kTwoRanks, stress<false>},
    {"isendirecv_stress", std::nullopt, Benchmark::kTwoRanks, stress<true>},
});

}  // namespace

std::span<const Benchmark> glooBenchmarks() {
  return kBenchmarks;
}

}  // namespace regloo::tools
