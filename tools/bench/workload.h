#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gloo/common/aligned_allocator.h"
#include "gloo/context.h"
#include "tools/bench/gpu_memory.h"
#include "tools/bench/pattern.h"
#include "tools/bench/settings.h"

namespace regloo::tools {

/// One thread's share of a benchmark at one size: its buffers, and what they hold before and
/// after a call. Counts are in elements.
class Workload {
 public:
  Workload(std::shared_ptr<gloo::Context> context, const BenchSettings& settings, size_t count,
           uint64_t firstRound);

  /// Where the settings say. Each `input` of a call that takes several has a GPU of its own, if
  /// there are enough.
  std::byte* allocate(size_t count, int input = 0);
  /// What a call on the first input's memory takes.
  gloo::DeviceStream stream() const { return gpu_ ? gpu_->stream() : gloo::DeviceStream(); }
  /// Rewrites `data` before every call.
  void supply(std::byte* data, size_t count, Series series);
  /// Checks `data` after every call.
  void expect(std::byte* data, size_t count, Series series);
  /// The same for a reduction of `gradients`, which is allowed their tolerance.
  void expectRoughly(std::byte* data, size_t count, Series series);
  /// What a rank gives to a call that only moves data.
  Series payloadOf(int rank) const { return gradients ? gradients->of(rank) : payloads.of(rank); }

  void startRound();
  /// Returns the number of wrong elements. The first call that has any describes them on stderr.
  uint64_t verify();
  /// The root mean square of the errors so far, over that of the right results.
  double relativeError() const;

  const std::shared_ptr<gloo::Context> context;
  const BenchSettings& settings;
  const size_t count;
  const size_t elementSize;
  const Payloads payloads;
  const std::optional<Gradients> gradients;

 private:
  static constexpr int kCacheLine = 64;
  struct Region {
    std::byte* data;
    size_t count;
    Series series;
    double tolerance = 0;
  };

  std::vector<std::vector<std::byte, gloo::aligned_allocator<std::byte, kCacheLine>>> buffers_;
  std::vector<gloo::SharedBuffer<std::byte>> sharedBuffers_;
  std::unique_ptr<GpuMemory> gpu_;  ///< If set, it holds the buffers instead.
  std::vector<Region> inputs_;
  std::vector<Region> outputs_;
  uint64_t round_;
  double squaredError_ = 0;
  size_t roughElements_ = 0;
  bool described_ = false;
};

/// What is timed. It refers to its workload's buffers.
struct Operation {
  std::function<void()> call;
  std::string algorithm{};  ///< Empty if the interface does not tell.
  size_t messages = 1;      ///< How many times a call moves the payload.
};

}  // namespace regloo::tools
