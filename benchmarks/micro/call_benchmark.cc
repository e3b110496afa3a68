// What a call costs besides moving its data.

#include <benchmark/benchmark.h>

#include <array>
#include <thread>

#include "gloo/allreduce.h"
#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/hash_store.h"
#include "gloo/transport/tcp/device.h"

namespace {

using Context = std::shared_ptr<gloo::Context>;
using Data = std::array<float, 2>;

Context connect(gloo::rendezvous::Store& store, int rank, int size) {
  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
  context->connectFullMesh(store, device);
  return context;
}

void throughOptions(const Context& context, Data& data) {
  gloo::AllreduceOptions options(context);
  options.setOutput(data.data(), data.size());
  options.setReduceFunction(&gloo::sum<float>);
  gloo::allreduce(options);
}

void throughMethod(const Context& context, Data& data) {
  context->allreduce(data.data(), data.size());
}

void throughWork(const Context& context, Data& data) {
  context->allreduceAsync(data.data(), data.size()).wait();
}

// One rank shows the software alone. Two add a cache line's trip through shared memory.
void allreduceOf8Bytes(benchmark::State& state, void (*call)(const Context&, Data&)) {
  const auto size = static_cast<int>(state.range(0));
  gloo::rendezvous::HashStore store;
  std::jthread partner;
  if (size == 2) {
    partner = std::jthread([&store, call, calls = state.max_iterations] {
      const Context context = connect(store, 1, 2);
      Data data{};
      for (benchmark::IterationCount done = 0; done < calls; done++) {
        call(context, data);
      }
    });
  }
  const Context context = connect(store, 0, size);
  Data data{};
  for ([[maybe_unused]] auto iteration : state) {
    call(context, data);
  }
}

BENCHMARK_CAPTURE(allreduceOf8Bytes, options, throughOptions)->ArgName("ranks")->Arg(1)->Arg(2);
BENCHMARK_CAPTURE(allreduceOf8Bytes, method, throughMethod)->ArgName("ranks")->Arg(1)->Arg(2);
BENCHMARK_CAPTURE(allreduceOf8Bytes, async, throughWork)->ArgName("ranks")->Arg(1)->Arg(2);

}  // namespace
