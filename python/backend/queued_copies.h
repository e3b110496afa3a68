#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <unordered_map>

#include "python/backend/captured_messages.h"

namespace regloo::pytorch {

/// What the steps of a group's jobs have queued on GPU streams, such as copies into strided
/// outputs, and queued calls. It may still be running when its job has finished, so other streams
/// must follow it.
class QueuedCopies {
 public:
  void add(c10::Stream stream, std::shared_ptr<c10::Event> event);
  /// Keeps a tensor that torch's allocator cannot, until the event has passed and a job notices.
  void keep(at::Tensor tensor, std::shared_ptr<c10::Event> event);
  /// Makes the current stream of each GPU wait for them.
  void blockCurrentStreams();
  /// Returns once they have run.
  void synchronize();
  /// The same, but for no longer than that, and with no error.
  void await(std::chrono::milliseconds patience);
  /// For the group's asynchronous calls that are queued.
  c10::Stream sideStream(c10::Device device);
  CapturedMessages& capturedMessages() { return capturedMessages_; }

 private:
  using Events = std::unordered_map<c10::Stream, std::shared_ptr<c10::Event>>;

  Events unfinished();

  std::mutex mutex_;
  Events latest_;
  std::unordered_map<c10::Device, c10::Stream> sideStreams_;
  std::list<std::pair<at::Tensor, std::shared_ptr<c10::Event>>> kept_;
  CapturedMessages capturedMessages_;
  std::atomic<bool> any_ = false;
};

c10::Stream currentStream(c10::Device device);
/// Torch deals out 32 streams in turn for each priority. Lower numbers are more urgent.
c10::Stream streamFromPool(c10::Device device, int priority);
/// The point after all that is queued on the stream now.
std::shared_ptr<c10::Event> eventAfter(c10::Stream stream);

}  // namespace regloo::pytorch
