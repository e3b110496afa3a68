#pragma once

#include <algorithm>
#include <cstddef>

namespace regloo {

/// The threads that help with the copying, summing, packing and socket calls of large transfers.
/// All engines of a process share them, as they do its cores. They start on first use.
class Workers {
 public:
  static constexpr int kMostThreads = 16;
  /// Less is done sooner than another core hears of it.
  static constexpr size_t kLeastPartBytes = size_t{64} << 10;

  /// Each engine has one, and the threads end with the last. Throws if REGLOO_THREADS is not valid.
  class Lease {
   public:
    Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();
  };

  /// Tells how many cores a rank of some group has to itself. The fewest count. It needs a lease.
  static void noteCores(int cores);
  /// For tests: from now on, every group is taken to have so many.
  static void assumeCores(int cores);

  /// How many threads may share a piece of work, the caller included.
  static size_t width();

  /// Calls `work(part)` for each part, and returns when all are done. The caller takes the parts
  /// that no worker has taken. If any throws, so does this.
  template <typename Work>
  static void forEach(size_t parts, const Work& work) {
    run(parts, &work,
        [](const void* erased, size_t part) { (*static_cast<const Work*>(erased))(part); });
  }

  /// Calls `work(first, count)` on runs that cover `count` elements.
  template <typename Work>
  static void forEachRun(size_t count, size_t elementSize, const Work& work) {
    // Once the workers are awake, smaller parts pay too.
    const size_t most = count * elementSize / (kLeastPartBytes / 2);
    const size_t parts = most >= 4 ? std::min(most, width()) : 1;
    if (parts == 1) {
      return work(0, count);
    }
    constexpr size_t kGrain = 64;  // So that no two write to one cache line.
    const auto cut = [&](size_t part) {
      return part == parts ? count : count / parts * part / kGrain * kGrain;
    };
    forEach(parts, [&](size_t part) { work(cut(part), cut(part + 1) - cut(part)); });
  }

 private:
  static void run(size_t parts, const void* work, void (*call)(const void*, size_t));
};

}  // namespace regloo
