#pragma once

#include <array>
#include <span>

#include "common/aligned_buffer.h"
#include "gloo/call.h"
#include "kernels/reduce.h"

namespace regloo {

/// An output of this size has left the cache by the time that its caller reads it.
constexpr size_t kUncachedBytes = size_t{8} << 20;

/// The local part of a step, in host memory.
class HostCombiner {
 public:
  /// The call's function must outlive the work.
  void prepare(const gloo::Call& call);
  /// Results from now on are too large for the cache, and the call will not read them again.
  void bypassCache(bool bypass) { bypassCache_ = bypass; }
  bool bypassesCache() const { return bypassCache_; }
  void setFunction(const gloo::ReduceFunction* function) { function_ = function; }

  size_t elementSize() const { return elementSize_; }

  /// Sets `destination` to the sources combined left to right; one source is a copy. `destination`
  /// may be one of them.
  void combine(char* destination, std::span<const char* const> sources, size_t bytes);
  /// Divides by the number of ranks, for an average.
  void divide(char* data, size_t bytes, int divisor);

 private:
  void reduce(char* out, const char* left, const char* right, size_t bytes);
  void reduceCustom(char* out, const char* left, const char* right, size_t bytes);

  gloo::DataType type_ = gloo::DataType::Opaque;
  size_t elementSize_ = 1;
  ReduceKernel kernel_ = nullptr;
  ReduceKernel streamingKernel_ = nullptr;
  bool bypassCache_ = false;
  const gloo::ReduceFunction* function_ = nullptr;
  AlignedBuffer tile_;
  std::array<AlignedBuffer, 2> realigned_;
};

}  // namespace regloo
