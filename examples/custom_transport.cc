// Runs buffers and every collective over a transport of your own, the one in unix_transport.h.
// Run it with `regloo run -n 4 -- ./custom_transport`.

#include <algorithm>
#include <iostream>
#include <numeric>
#include <vector>

#include "gloo/gloo.h"
#include "gloo/rendezvous/context.h"
#include "unix_transport.h"

namespace {

using Ints = std::vector<int>;

void passRoundTheRing(gloo::Context& world) {
  const int next = (world.rank + 1) % world.size;
  const int previous = (world.rank + world.size - 1) % world.size;
  GLOO_ENFORCE_EQ(world.linkTo(next), "unix");

  Ints out(1 << 20, world.rank);
  Ints in(out.size());
  const size_t bytes = out.size() * sizeof(int);
  const int slot = world.nextSlot();
  const auto sender = world.getPair(next)->createSendBuffer(slot, out.data(), bytes);
  const auto receiver = world.getPair(previous)->createRecvBuffer(slot, in.data(), bytes);
  sender->send();
  receiver->waitRecv();
  sender->waitSend();
  GLOO_ENFORCE(in == Ints(in.size(), previous));
}

void runEveryCollective(gloo::Context& world) {
  const int rank = world.rank;
  const int size = world.size;
  const int root = size - 1;
  const gloo::Context::Counts ones(size, 1);
  const Ints own(size, rank);
  Ints ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);

  Ints out(size);
  const auto expect = [&](const Ints& start) {
    GLOO_ENFORCE(std::equal(start.begin(), start.end(), out.begin()));
    out.assign(size, -1);
  };
  world.allreduce(own.data(), out.data(), size, gloo::Op::Max);
  expect(Ints(size, size - 1));
  world.reduce(&size, out.data(), 1, root);
  expect(rank == root ? Ints{size * size} : Ints());
  world.reduceScatter(ranks.data(), out.data(), 1);
  expect({rank * size});
  world.reduceScatterv(ranks.data(), out.data(), ones);
  expect({rank * size});
  out = own;
  world.broadcast(out.data(), size, root);
  expect(Ints(size, root));
  world.allgather(&rank, out.data(), 1);
  expect(ranks);
  world.allgatherv(&rank, out.data(), ones);
  expect(ranks);
  world.gather(&rank, out.data(), 1, root);
  expect(rank == root ? ranks : Ints());
  world.gatherv(&rank, 1, out.data(), ones, root);
  expect(rank == root ? ranks : Ints());
  world.scatter(ranks.data(), out.data(), 1, root);
  expect({rank});
  world.alltoall(own.data(), out.data(), 1);
  expect(ranks);
  world.alltoallv(own.data(), ones, out.data(), ones);
  expect(ranks);
  world.barrier();
}

}  // namespace

int main() try {
  auto device = gloo::transport::CreateCustomDevice(
      [] { return std::make_unique<example::UnixTransport>(); });
  // The ranks swap addresses over an ordinary context. connectFullMesh with a store works too.
  const auto world = gloo::rendezvous::ContextFactory(gloo::connect()).makeContext(device);
  if (world->size > 1) {
    passRoundTheRing(*world);
  }
  runEveryCollective(*world);
  std::cout << "rank " << world->rank << " ran every collective over Unix sockets\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
