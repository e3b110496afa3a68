#pragma once

#include <c10/core/Event.h>

#include <atomic>
#include <mutex>
#include <unordered_map>

namespace regloo::pytorch {

/// What the steps of a group's jobs have queued on GPU streams, such as copies into strided
/// outputs. It may still be running when its job has finished, so other streams must follow it.
class QueuedCopies {
 public:
  void record(c10::Stream stream);
  /// Makes the current stream of each GPU wait for them.
  void blockCurrentStreams();
  /// Returns once they have run.
  void synchronize();

 private:
  using Events = std::unordered_map<c10::Stream, std::shared_ptr<c10::Event>>;

  Events unfinished();

  std::mutex mutex_;
  Events latest_;
  std::atomic<bool> any_ = false;
};

c10::Stream currentStream(c10::Device device);

}  // namespace regloo::pytorch
