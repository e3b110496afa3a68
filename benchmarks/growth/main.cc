// Usage: regloo run -n 2 growth [CALLS]
//
// What rank 0 spends on each kind of load, at CALLS and at ten times as many. Each runs in a new
// context. Memory is the most that the heap has grown by at the end of posting or of waiting.
// Then, how long a small call takes that is made just after a large one has been started.

#include <malloc.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <random>
#include <string>
#include <vector>

#include "gloo/common/logging.h"
#include "gloo/connect.h"

namespace {

using Works = std::vector<gloo::Work>;

// Rank 0 has posted all its calls before rank 1 posts any.
void collectivesAhead(gloo::Context& context, gloo::Context& side, std::vector<int>& data,
                      Works& works) {
  if (context.rank == 1) {
    side.barrier();
  }
  for (int& value : data) {
    works.push_back(context.allreduceAsync(&value, 1));
  }
  if (context.rank == 0) {
    side.barrier();
  }
}

template <int firstToPost, bool sendsFirst>
void reversedMessages(gloo::Context& context, gloo::Context& side, std::vector<int>& data,
                      Works& works) {
  const bool first = context.rank == firstToPost;
  if (!first) {
    side.barrier();
  }
  for (size_t index = 0; index < data.size(); index++) {
    const size_t tag = first ? index : data.size() - 1 - index;
    works.push_back(first == sendsFirst ? context.sendAsync(&data[tag], 1, 1 - context.rank, tag)
                                        : context.recvAsync(&data[tag], 1, 1 - context.rank, tag));
  }
  if (first) {
    side.barrier();
  }
}

void scatteredTags(gloo::Context& context, gloo::Context& /*side*/, std::vector<int>& data,
                   Works& /*works*/) {
  std::mt19937 random(data.size());
  for (size_t call = 0; call < data.size(); call++) {
    gloo::Call barrier;
    barrier.tag = random();
    context.run(barrier);
  }
}

struct Load {
  const char* name;
  void (*post)(gloo::Context& context, gloo::Context& side, std::vector<int>& data, Works& works);
};

constexpr std::array kLoads{Load{"allreduces far ahead", collectivesAhead},
                            Load{"receives, then sends reversed", reversedMessages<0, false>},
                            Load{"sends, then receives reversed", reversedMessages<1, true>},
                            Load{"barriers with scattered tags", scatteredTags}};

struct Cost {
  double seconds;
  double mebibytes;
};

double heapMebibytes() {
  const auto heap = ::mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) / (1 << 20);
}

Cost measure(gloo::Context& world, const Load& load, size_t calls) {
  const auto context = world.split(0, world.rank);
  std::vector<int> data(calls);
  Works works;
  works.reserve(calls);
  const double heap = heapMebibytes();
  const std::clock_t start = std::clock();
  load.post(*context, world, data, works);
  const double posted = heapMebibytes();
  for (const gloo::Work& work : works) {
    work.wait();
  }
  return {static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC,
          std::max(posted, heapMebibytes()) - heap};
}

void timeSmallCallBehindLargeOne(gloo::Context& world) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  std::vector<float> large((100 << 20) / sizeof(float));
  std::array<std::array<double, 2>, 15> rounds{};
  for (auto& times : rounds) {
    float small = 0;
    world.barrier();
    const auto start = std::chrono::steady_clock::now();
    const gloo::Work work = world.allreduceAsync(large.data(), large.size());
    world.allreduce(&small, 1);
    times[0] = Microseconds(std::chrono::steady_clock::now() - start).count();
    work.wait();
    times[1] = Microseconds(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(rounds);
  if (const auto [small, both] = rounds[rounds.size() / 2]; world.rank == 0) {
    std::printf("4 bytes behind 100 MiB took %.0f us, and both %.0f us\n", small, both);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const size_t calls = argc > 1 ? std::stoul(argv[1]) : 10'000;
  const auto world = gloo::connect();
  GLOO_ENFORCE_EQ(world->size, 2, "This benchmark takes two ranks.");
  for (const Load& load : kLoads) {
    const Cost few = measure(*world, load, calls);
    const Cost many = measure(*world, load, 10 * calls);
    if (world->rank == 0) {
      std::printf("%-30s %6.3f s, then %6.3f s (%4.1fx)   %6.1f MiB, then %6.1f MiB\n", load.name,
                  few.seconds, many.seconds, many.seconds / few.seconds, few.mebibytes,
                  many.mebibytes);
    }
  }
  timeSmallCallBehindLargeOne(*world);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
