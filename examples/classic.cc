// A program written for Gloo, which builds unchanged. Start one process for each rank, with an
// empty directory that they share: `./classic RANK SIZE DIRECTORY`.

#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "gloo/allreduce.h"
#include "gloo/barrier.h"
#include "gloo/math.h"
#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/file_store.h"
#include "gloo/transport/tcp/device.h"

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "Usage: " << argv[0] << " RANK SIZE DIRECTORY\n";
    return 2;
  }
  const int rank = std::stoi(argv[1]);
  const int size = std::stoi(argv[2]);

  gloo::transport::tcp::attr attr;
  attr.iface = "lo";  // Across hosts, leave this out.
  auto device = gloo::transport::tcp::CreateDevice(attr);
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
  context->connectFullMesh(std::make_shared<gloo::rendezvous::FileStore>(argv[3]), device);

  std::vector<int> input(1000, rank + 1);
  std::vector<int> output(input.size());
  gloo::AllreduceOptions options(context);
  options.setInput(input.data(), input.size());
  options.setOutput(output.data(), output.size());
  void (*const sum)(void*, const void*, const void*, size_t) = &gloo::sum<int>;
  options.setReduceFunction(sum);
  gloo::allreduce(options);
  for (const int value : output) {
    GLOO_ENFORCE_EQ(value, size * (size + 1) / 2);
  }

  gloo::BarrierOptions barrier(context);
  gloo::barrier(barrier);
  std::cout << "rank " << rank << " has the sum " << output[0] << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
