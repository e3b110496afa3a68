// A plain Gloo client. It is built into two shared objects: one on Gloo, and one on regloo.

#include <gloo/allreduce.h>
#include <gloo/allreduce_halving_doubling.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/hash_store.h>
#include <gloo/transport/tcp/device.h>

#include <array>
#include <memory>
#include <thread>
#include <typeinfo>

namespace {

using Store = std::shared_ptr<gloo::rendezvous::HashStore>;

std::shared_ptr<gloo::Context> connect(const Store& store, int rank) {
  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
#ifdef GLOO_SHARED_STORE
  context->connectFullMesh(store, device);
#else
  context->connectFullMesh(*store, device);
#endif
  return context;
}

void sumTwice(const std::shared_ptr<gloo::Context>& context, float* value) {
  gloo::AllreduceHalvingDoubling<float>(context, {value}, 1).run();
  gloo::AllreduceOptions options(context);
  options.setOutput(value, 1);
  options.setReduceFunction(
      static_cast<void (*)(void*, const void*, const void*, size_t)>(&gloo::sum<float>));
  gloo::allreduce(options);
}

}  // namespace

/// Runs two ranks, and prints their results and the type that tells which library served them.
extern "C" void runRanks() {
  const Store store = std::make_shared<gloo::rendezvous::HashStore>();
  std::array<float, 2> values{{1, 2}};
  // Both contexts outlive both ranks' calls, as Gloo needs.
  std::array<std::shared_ptr<gloo::Context>, 2> contexts;
  const auto runRank = [&](int rank) {
    contexts[rank] = connect(store, rank);
    sumTwice(contexts[rank], &values[rank]);
  };
  std::thread other(runRank, 1);
  runRank(0);
  other.join();
  std::cout << values[0] << " " << values[1] << " " << typeid(gloo::Context).name() << "\n";
}
