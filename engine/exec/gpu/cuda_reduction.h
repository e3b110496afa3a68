#pragma once

#include <vector>

#include "engine/exec/executor.h"
#include "engine/exec/gpu/receiver.h"
#include "engine/pack/payload.h"

namespace regloo::gpu {

/// Copies, or with `to == from` rewrites, bytes as a lossy codec would leave them.
GpuJob roundingJob(Packing packing, char* to, const char* from, size_t bytes, float* residual);

/// Forms a result in GPU memory, from local spans and from messages, as far as they all reach.
class CudaReduction {
 public:
  /// One or the other.
  struct Source {
    const char* memory = nullptr;
    std::optional<Receiver> receiver;
    Encoding encoding;
  };

  /// Sizes and positions are those of the result. A copy needs no arithmetic or encodings.
  CudaReduction(Resources& resources, size_t bytes, Arithmetic arithmetic = {},
                Encoding result = {})
      : resources_(resources),
        arithmetic_(arithmetic),
        result_(result),
        bytes_(bytes),
        work_(resources.queue, cuda::Gpu::kInward),
        rounded_(resources.queue, cuda::Gpu::kInward) {}

  void addLocalSource(const char* memory, Encoding encoding = {}) {
    sources_.push_back({memory, std::nullopt, encoding});
  }
  void addMessage(Encoding encoding = {}) {
    sources_.push_back({nullptr, Receiver(resources_, encoding.sizeOf(bytes_, result_)), encoding});
  }
  /// Has the result rounded in place, if the packing is lossy. `residual` is on the GPU.
  void round(Packing packing, float* residual) {
    rounding_ = packing;
    residual_ = residual;
  }
  size_t sourceCount() const { return sources_.size(); }

  /// Advances the source of this index, which is a message. Both tell if they got on.
  bool receive(size_t source, Inbox& inbox);
  /// Writes what it can of the result below `limit`.
  bool form(char* result, size_t limit);

  bool received(size_t source) const { return sources_[source].receiver->finished(); }
  /// The bytes of the result that are final.
  size_t formed() const;
  bool finished() const;
  /// Whether it waits for the GPU, which wakes nobody.
  bool busy() const;

 private:
  bool roundFormed(char* result);
  size_t done() const { return rounding_ ? rounded_.done() : work_.done(); }

  Resources& resources_;
  Arithmetic arithmetic_;
  Encoding result_;
  size_t bytes_;
  std::vector<Source> sources_;
  std::vector<FoldSource> pieces_;
  cuda::Progress work_;
  Packing rounding_{};
  float* residual_ = nullptr;
  cuda::Progress rounded_;
};

}  // namespace regloo::gpu
