// Which cores the ranks use, and how far apart those lie.

#pragma once

#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>
#include <thread>
#include <vector>

#include "sweep_library.h"
#include "sweep_workload.h"

namespace sweep {

/// Those that the process was started with.
inline const std::vector<int>& allowedCores() {
  static const std::vector<int> cores = [] {
    std::vector<int> found;
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int core = 0; core < CPU_SETSIZE; core++) {
      if (CPU_ISSET(core, &allowed)) {
        found.push_back(core);
      }
    }
    return found;
  }();
  return cores;
}

inline bool bindThreadTo(int core) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core, &only);
  return sched_setaffinity(0, sizeof only, &only) == 0;
}

/// Gives the rank one of the allowed cores to itself, or returns false if there are too few.
/// Launchers all bind differently, so none of them is asked to.
inline bool bindToCore(Place place) {
  return allowedCores().size() >= static_cast<size_t>(place.size) &&
         bindThreadTo(allowedCores()[place.rank]);
}

/// Nanoseconds for a store on one of the first two cores to be seen on the other. A virtual
/// machine's cores wander over the real ones, and this can change fourfold when they do.
inline double coreDistance() {
  constexpr int kBatches = 8;
  constexpr int kTrips = 32;
  struct alignas(128) Line {
    std::atomic<int> trips{0};
  };

  if (allowedCores().size() < 2) {
    return 0;
  }
  std::array<Line, 2> lines;
  double least = std::numeric_limits<double>::max();
  const auto bounce = [&](int side) {
    bindThreadTo(allowedCores()[side]);
    for (int batch = 0, trips = 0; batch < kBatches; batch++) {
      const double start = nowMicroseconds();
      for (int trip = 0; trip < kTrips; trip++, trips++) {
        while (lines[1 - side].trips.load(std::memory_order_acquire) < trips + side) {
        }
        lines[side].trips.store(trips + 1, std::memory_order_release);
      }
      if (side == 0) {
        least = std::min(least, nowMicroseconds() - start);
      }
    }
  };
  std::thread far(bounce, 1);
  std::thread(bounce, 0).join();
  far.join();
  return least * 1000 / (2 * kTrips);
}

/// Rank 0 returns the distance. The others yield to it, as a core that sleeps may wake elsewhere.
inline double surveyCores(Library& library, Place place) {
  constexpr double kYieldMicroseconds = 1000;
  library.max(0);
  if (place.rank == 0) {
    return coreDistance();
  }
  for (const double start = nowMicroseconds(); nowMicroseconds() - start < kYieldMicroseconds;) {
    sched_yield();
  }
  return 0;
}

}  // namespace sweep
