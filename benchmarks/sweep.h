// The timing loop shared by every library under comparison, so that all are measured alike.

#pragma once

#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

namespace sweep {

struct Place {
  int rank;
  int size;
};

/// Gives the rank one of the allowed cores to itself, or returns false if there are too few.
/// Launchers all bind differently, so none of them is asked to.
inline bool bindToCore(Place place) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < place.size) {
    return false;
  }
  for (int core = 0, seen = 0; core < CPU_SETSIZE; core++) {
    if (CPU_ISSET(core, &allowed) && seen++ != place.rank) {
      CPU_CLR(core, &allowed);
    }
  }
  return sched_setaffinity(0, sizeof allowed, &allowed) == 0;
}

/// Small whole numbers, whose sums are exact in any order.
inline float valueAt(int rank, size_t index) {
  return static_cast<float>((index * 7 + static_cast<size_t>(rank) * 13) % 251);
}

/// Microseconds for one call: the median over batches of the slowest rank's mean.
template <typename Sum, typename Max>
float measure(Place place, size_t count, Sum sum, Max max) {
  using Clock = std::chrono::steady_clock;
  constexpr float kBatchMicroseconds = 25000;
  constexpr float kMaxBatchCalls = 20000;

  std::vector<float> in(count);
  std::vector<float> out(count, -1);
  for (size_t i = 0; i < count; i++) {
    in[i] = valueAt(place.rank, i);
  }
  int totalCalls = 0;
  const auto batch = [&](int calls) {
    float mine = 0;
    float slowest = 0;
    max(&mine, &slowest, 1);  // As a barrier.
    const auto start = Clock::now();
    for (int call = 0; call < calls; call++) {
      in[0] += 1;  // So that no call can pass on an earlier call's result.
      sum(in.data(), out.data(), count);
    }
    mine = std::chrono::duration<float, std::micro>(Clock::now() - start).count();
    max(&mine, &slowest, 1);
    totalCalls += calls;
    return slowest / static_cast<float>(calls);
  };

  batch(2);
  const auto calls =
      static_cast<int>(std::clamp(kBatchMicroseconds / batch(3), 1.0F, kMaxBatchCalls));
  std::array<float, 7> times{};
  std::generate(times.begin(), times.end(), [&] { return batch(calls); });

  for (size_t i = 0; i < count; i++) {
    auto expected = static_cast<float>(i == 0 ? place.size * totalCalls : 0);
    for (int rank = 0; rank < place.size; rank++) {
      expected += valueAt(rank, i);
    }
    if (out[i] != expected) {
      throw std::runtime_error("wrong sum at element " + std::to_string(i) + " of " +
                               std::to_string(count));
    }
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

/// Prints "time BYTES MICROSECONDS" on rank 0 for each size. `sum(in, out, count)` and
/// `max(in, out, count)` are out-of-place float allreduces.
template <typename Sum, typename Max>
void run(Place place, const std::vector<std::string>& sizes, Sum sum, Max max) {
  for (const std::string& size : sizes) {
    const size_t count = std::stoull(size) / sizeof(float);
    if (count == 0) {
      throw std::invalid_argument("a size must be at least 4 bytes, not " + size);
    }
    const float microseconds = measure(place, count, sum, max);
    if (place.rank == 0) {
      std::printf("time %zu %.4f\n", count * sizeof(float), microseconds);
      std::fflush(stdout);
    }
  }
}

/// Calls `body` with the program's arguments, and turns what it throws into an exit status.
template <typename Body>
int guardedMain(int argc, char** argv, Body body) {
  try {
    body(std::vector<std::string>(argv + 1, argv + argc));
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return EXIT_FAILURE;
  }
}

}  // namespace sweep
