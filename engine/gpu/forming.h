#pragma once

#include <vector>

#include "cuda/fence.h"
#include "engine/gpu/receiver.h"

namespace regloo::gpu {

/// Forms a result in GPU memory, from local spans and from messages, as far as they all reach.
class Forming {
 public:
  /// One or the other.
  struct Source {
    const char* memory = nullptr;
    std::optional<Receiver> receiver;
  };

  Forming(cuda::Gpu& gpu, cuda::Arithmetic arithmetic, size_t bytes)
      : gpu_(gpu), arithmetic_(arithmetic), bytes_(bytes), work_(gpu, gpu.inward()) {}

  void addLocalSource(const char* memory) { sources_.push_back({memory, std::nullopt}); }
  void addMessage() { sources_.push_back({nullptr, Receiver(gpu_, bytes_)}); }
  size_t sourceCount() const { return sources_.size(); }

  /// Advances the source of this index, which is a message. Both tell if they got on.
  bool receive(size_t source, Inbox& inbox) {
    return sources_[source].receiver->advance(inbox, work_.done());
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
  cuda::Arithmetic arithmetic_;
  size_t bytes_;
  std::vector<Source> sources_;
  std::vector<const char*> pieces_;
  cuda::Progress work_;
};

}  // namespace regloo::gpu
