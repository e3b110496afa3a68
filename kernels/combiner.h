#pragma once

#include <array>
#include <span>

#include "common/aligned_buffer.h"
#include "gloo/call.h"
#include "kernels/floating_point_mode.h"
#include "kernels/reduce.h"

namespace regloo {

/// An output of this size has left the cache by the time that its caller reads it.
constexpr size_t kUncachedBytes = size_t{8} << 20;

/// The local part of a step, in host memory.
class HostCombiner {
 public:
  void prepare(Arithmetic arithmetic, size_t elementSize);
  /// Results from now on are too large for the cache, and the call will not read them again.
  void bypassCache(bool bypass) { bypassCache_ = bypass; }
  bool bypassesCache() const { return bypassCache_; }
  /// For a custom operator. It must outlive the work.
  void setFunction(const gloo::ReduceFunction* function) { function_ = function; }

  void copy(char* destination, const char* source, size_t bytes) const;
  /// Combines `count` elements of two or more sources, left to right. The result may be one of
  /// them. The caller sets the mode, so that it can do so before the sources have arrived.
  void combine(const DefaultFloatingPointMode& mode, FoldResult result,
               std::span<const FoldSource> sources, size_t count);

  /// Whether several threads may combine so many sources at once. A user's function may not be
  /// ready for that.
  bool isShareable(size_t sources) const {
    return arithmetic_.op != gloo::Op::Custom && sources <= kMostSharedSources;
  }
  static constexpr size_t kMostSharedSources = 16;

 private:
  void combineInParts(FoldResult result, std::span<const FoldSource> sources, size_t count);
  void combineHere(FoldResult result, std::span<const FoldSource> sources, size_t count);
  void reduceByTiles(char* out, std::span<const FoldSource> sources, size_t count);
  void reduce(char* out, const char* left, const char* right, size_t count);
  void reduceCustom(char* out, const char* left, const char* right, size_t count);

  Arithmetic arithmetic_;
  size_t elementSize_ = 1;
  ReduceKernel kernel_ = nullptr;
  ReduceKernel streamingKernel_ = nullptr;
  FoldKernel fold_ = nullptr;
  bool bypassCache_ = false;
  const gloo::ReduceFunction* function_ = nullptr;
  AlignedBuffer largeElement_;
  std::array<AlignedBuffer, 2> realigned_;
};

}  // namespace regloo
