// A plain Gloo program, compiled unchanged against both Gloo and regloo.
// Usage: regloo run -n RANKS -- sweep_gloo BYTES...

#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "sweep.h"

namespace {

using Reduction = void (*)(void*, const void*, const void*, size_t);

std::string fromLauncher(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  if (value == nullptr) {
    throw std::runtime_error(variable + " is not set; start this program with 'regloo run'");
  }
  return value;
}

std::shared_ptr<gloo::Context> connectRanks(sweep::Place place) {
  const std::string directory = fromLauncher("REGLOO_STORE").substr(std::string("file://").size());
  auto store = std::make_shared<gloo::rendezvous::FileStore>(directory);
  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  auto context = std::make_shared<gloo::rendezvous::Context>(place.rank, place.size);
#ifdef GLOO_SHARED_STORE
  context->connectFullMesh(store, device);
#else
  context->connectFullMesh(*store, device);
#endif
  return context;
}

auto allreduceWith(const std::shared_ptr<gloo::Context>& context, Reduction reduction) {
  return [&context, reduction](float* in, float* out, size_t count) {
    gloo::AllreduceOptions options(context);
    options.setInput(in, count);
    options.setOutput(out, count);
    options.setReduceFunction(reduction);
    gloo::allreduce(options);
  };
}

void runRank(const std::vector<std::string>& sizes) {
  const sweep::Place place{std::stoi(fromLauncher("RANK")), std::stoi(fromLauncher("WORLD_SIZE"))};
  sweep::bindToCore(place);
  const auto context = connectRanks(place);
  sweep::run(place, sizes, allreduceWith(context, static_cast<Reduction>(&gloo::sum<float>)),
             allreduceWith(context, static_cast<Reduction>(&gloo::max<float>)));
  gloo::BarrierOptions options(context);
  gloo::barrier(options);
}

}  // namespace

int main(int argc, char** argv) {
  return sweep::guardedMain(argc, argv, runRank);
}
