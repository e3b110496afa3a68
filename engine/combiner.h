#pragma once

#include <array>
#include <span>

#include "common/aligned_buffer.h"
#include "gloo/call.h"
#include "kernels/reduce.h"

namespace regloo {

/// The memory policy: how the local part of a step is done.
class Combiner {
 public:
  virtual ~Combiner() = default;

  /// Starts to set `destination` to the sources combined left to right; one source is a copy.
  /// `destination` may be one of them. Sources that came from a link are not needed on return.
  virtual void combine(char* destination, std::span<const char* const> sources, size_t bytes) = 0;

  /// Starts to divide by the number of ranks, for an average.
  virtual void divide(char* data, size_t bytes, int divisor) = 0;

  /// Whether all that was started is complete. The engine polls this, so it must come true
  /// whatever other ranks do.
  virtual bool finished() { return true; }

  /// Whether a link may receive straight into the call's buffers.
  virtual bool isHostMemory() const { return false; }
};

/// Works on the calling thread, and has always finished.
class HostCombiner final : public Combiner {
 public:
  /// The call's function must outlive the work.
  void prepare(const gloo::Call& call);
  /// Results from now on are too large for the cache, and the call will not read them again.
  void bypassCache(bool bypass) { bypassCache_ = bypass && streamingKernel_ != nullptr; }
  void setFunction(const gloo::ReduceFunction* function) { function_ = function; }

  void combine(char* destination, std::span<const char* const> sources, size_t bytes) override;
  void divide(char* data, size_t bytes, int divisor) override;
  bool isHostMemory() const override { return true; }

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
