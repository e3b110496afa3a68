// Bounces a message between the buffers of two ranks, which come from `Context::allocate`, and
// prints the microseconds that one way takes. It counts as fi_pingpong does.

#include <algorithm>
#include <chrono>
#include <iostream>

#include "gloo/connect.h"

namespace {

double bounce(gloo::Context& world, size_t size, int rounds) {
  const int peer = 1 - world.rank;
  const auto out = world.allocate<char>(size);
  const auto in = world.allocate<char>(size);
  std::ranges::fill(out, 'a' + world.rank);
  world.barrier();
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < rounds; round++) {
    if (world.rank == 0) {
      world.send(out.data(), size, peer);
    }
    world.recv(in.data(), size, peer);
    if (world.rank == 1) {
      world.send(out.data(), size, peer);
    }
  }
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  if (std::ranges::any_of(in, [&](char byte) { return byte != 'a' + peer; })) {
    throw std::runtime_error("A message has arrived damaged.");
  }
  return time.count() / rounds / 2;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto world = gloo::connect();
  if (argc != 3 || world->size != 2 || std::stoi(argv[1]) < 1 || std::stoi(argv[2]) < 1) {
    throw std::invalid_argument("Usage: regloo run -n 2 pingpong BYTES ROUNDS");
  }
  const double time = bounce(*world, std::stoi(argv[1]), std::stoi(argv[2]));
  if (world->rank == 0) {
    std::cout << time << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
