// A first program. Run it with `regloo run -n 4 -- ./first`.

#include <iostream>
#include <vector>

#include "gloo/gloo.h"

int main() try {
  const auto world = gloo::connect();

  // In place, and a sum unless you say otherwise.
  int ranks = 1;
  world->allreduce(&ranks, 1);
  GLOO_ENFORCE_EQ(ranks, world->size);

  std::vector<float> gradient(1 << 20, 2.0F * world->rank);
  const gloo::Work work = world->allreduceAsync(gradient.data(), gradient.size(), gloo::Op::Avg);
  // The call makes progress while this thread does something else.
  work.wait();
  GLOO_ENFORCE_EQ(gradient.back(), world->size - 1.0F);

  // Rows of two ranks, each with collectives of its own.
  const auto row = world->split(/*color=*/world->rank / 2, /*key=*/world->rank);
  int leader = world->rank;
  row->broadcast(&leader, 1, /*root=*/0);
  GLOO_ENFORCE_EQ(leader, world->rank / 2 * 2);

  std::cout << "rank " << world->rank << " of " << ranks << " is led by rank " << leader << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
