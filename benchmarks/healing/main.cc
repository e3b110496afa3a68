// Usage: regloo run -n 9 --restart 11 healing
//
// The last rank kills itself 11 times, and each time comes back as a newcomer. Prints how long the
// slowest rank takes to the end of its first barrier, from the kill and from the call of `grow`.

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <thread>
#include <vector>

#include "gloo/connect.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;  // The same for all processes of a host.
using World = std::shared_ptr<gloo::Context>;

constexpr int kRounds = 11;

// Rank 0 names a time shortly ahead, and all wait for it.
Clock::time_point startTogether(gloo::Context& world) {
  Clock::rep ticks = (Clock::now() + 100ms).time_since_epoch().count();
  world.broadcast(&ticks, 1, 0);
  const Clock::time_point start{Clock::duration(ticks)};
  std::this_thread::sleep_until(start);
  return start;
}

// Only rank 0 need know the start.
double millisecondsToBarrier(gloo::Context& world, Clock::time_point start) {
  world.barrier();
  Clock::rep end = Clock::now().time_since_epoch().count();
  world.allreduce(&end, 1, gloo::Op::Max);
  return std::chrono::duration<double, std::milli>(Clock::duration(end) - start.time_since_epoch())
      .count();
}

double loseLastRank(World& world) {
  const auto start = startTogether(*world);
  if (world->rank == world->size - 1) {
    std::raise(SIGKILL);
  }
  try {
    world->barrier();
  } catch (const gloo::IoException&) {
    world = world->shrink();
  }
  return millisecondsToBarrier(*world, start);
}

double admitNewcomer(World& world) {
  std::this_thread::sleep_for(1s);  // By then it is waiting.
  const auto start = startTogether(*world);
  world = world->grow(1);
  return millisecondsToBarrier(*world, start);
}

void report(const char* what, std::vector<double> times) {
  std::ranges::sort(times);
  std::printf("%s: median %.0f ms, worst %.0f ms\n", what, times[times.size() / 2], times.back());
}

}  // namespace

int main() try {
  World world = gloo::connect();
  if (!world->parentRanks().empty()) {
    millisecondsToBarrier(*world, {});
  }
  std::vector<double> losses;
  std::vector<double> admissions;
  for (int round = 0; world->broadcast(&round, 1, 0), round < kRounds; round++) {
    losses.push_back(loseLastRank(world));
    admissions.push_back(admitNewcomer(world));
  }
  if (world->rank == 0) {
    report("From a kill", losses);
    report("From grow", admissions);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
