#pragma once

#include <vector>

#include "cuda/fence.h"
#include "engine/exec/executor.h"
#include "engine/exec/gpu/receiver.h"

namespace regloo::gpu {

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
  CudaReduction(cuda::Gpu& gpu, size_t bytes, Arithmetic arithmetic = {}, Encoding result = {})
      : gpu_(gpu),
        arithmetic_(arithmetic),
        result_(result),
        bytes_(bytes),
        work_(gpu, gpu.inward()) {}

  void addLocalSource(const char* memory, Encoding encoding = {}) {
    sources_.push_back({memory, std::nullopt, encoding});
  }
  void addMessage(Encoding encoding = {}) {
    sources_.push_back({nullptr, Receiver(gpu_, encoding.sizeOf(bytes_, result_)), encoding});
  }
  size_t sourceCount() const { return sources_.size(); }

  /// Advances the source of this index, which is a message. Both tell if they got on.
  bool receive(size_t source, Inbox& inbox) {
    Source& from = sources_[source];
    return from.receiver->advance(inbox, from.encoding.sizeOf(work_.done(), result_));
  }
  /// Writes what it can of the result below `limit`.
  bool form(char* result, size_t limit);

  bool received(size_t source) const { return sources_[source].receiver->finished(); }
  /// The bytes of the result that are final.
  size_t formed() const;
  bool finished() const;
  /// Whether it waits for the GPU, which wakes nobody.
  bool busy() const { return work_.busy(); }

 private:
  cuda::Gpu& gpu_;
  Arithmetic arithmetic_;
  Encoding result_;
  size_t bytes_;
  std::vector<Source> sources_;
  std::vector<FoldSource> pieces_;
  cuda::Progress work_;
};

}  // namespace regloo::gpu
