// Data-parallel training of the small network in network.h.
// Run it with `regloo run -n 4 -- ./trainer`.

#include <iostream>

#include "network.h"

int main() try {
  const auto world = gloo::connect();
  example::Network network(/*seed=*/world->rank);
  network.copyFrom(*world, /*root=*/0);
  example::Vector losses(example::kSteps);
  for (double& loss : losses) {
    loss = network.train(*world);
  }

  GLOO_ENFORCE_LT(losses.back(), losses.front() / 4);
  network.checkAgainstOneProcess(*world, /*seed=*/0);
  if (world->rank == 0) {
    std::cout << "The loss fell from " << losses.front() << " to " << losses.back()
              << ", and the weights match those of one process.\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
