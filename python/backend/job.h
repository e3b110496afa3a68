#pragma once

#include <ATen/core/ivalue.h>

#include <condition_variable>
#include <thread>

#include "python/backend/flat.h"
#include "python/backend/queued_copies.h"
#include "python/core/group.h"

namespace regloo::pytorch {

using FuturePointer = c10::intrusive_ptr<c10::ivalue::Future>;

/// One call of torch.distributed: an operation with tensors, a stream and perhaps a future.
class Job final : public Operation {
 public:
  /// On a GPU, all its work is ordered on the stream that is current now.
  Job(std::shared_ptr<Group> group, std::shared_ptr<QueuedCopies> copies, Kind kind,
      const char* name, at::Device device, Tensors results, std::chrono::milliseconds timeout);

  /// Comes first, and leaves the waiting to the GPU if the group `queues` its collectives or the
  /// stream is being captured. The job then finishes as soon as it has started.
  void considerQueueing(bool queues, bool async);
  bool isQueued() const { return queued_; }

  at::Device device() const { return device_; }
  gloo::DeviceStream stream() const;
  QueuedCopies& queuedCopies() const { return *copies_; }
  const Tensors& results() const { return results_; }

  // For whoever builds the job, and for its steps.

  using Operation::uses;
  void uses(const at::Tensor& tensor, Access::Mode mode);
  /// The result lives as long as the library may use it.
  Flat& hold(Flat&& flat, Access::Mode mode);
  /// Also writes it back at the end, if it is a copy.
  Flat& holdOutput(Flat&& flat);
  /// Makes it stand for another job as well.
  void include(std::shared_ptr<Job> part);
  /// Runs `callback`, which must not throw, just before the future is completed.
  void beforeAnnouncing(std::function<void()> callback) { beforeAnnouncing_ = std::move(callback); }

  // For any thread.

  FuturePointer future();
  /// Makes the current streams follow what a finished job has queued.
  void blockCurrentStreams() const;
  // Of a finished job, whose queued calls may go on.
  bool isStillQueued() const;
  void checkQueuedWork() const;
  /// For a future that `handle` gives to Python. Keeps a place in the start queue for callbacks
  /// that reach it through another future, as those of `torch.futures.collect_all` do.
  void reservePlace(std::weak_ptr<const void> handle);

 private:
  void perform(const Step& step) override;
  std::exception_ptr translate() const override;
  void onEnd() override {
    held_.clear();
    used_.clear();
  }
  void onAnnounce() override;
  void keepForStream(const at::Tensor& tensor) const;
  void completeFuture();
  void awaitUnseenCallbacks(std::unique_lock<std::mutex>& lock);

  const std::shared_ptr<QueuedCopies> copies_;
  const at::Device device_;
  const Tensors results_;
  std::optional<c10::Stream> stream_;
  bool queued_ = false;
  bool captured_ = false;
  std::shared_ptr<c10::Event> lastWork_;
  std::list<Flat> held_;
  Tensors used_;  // If it is queued.
  std::vector<std::shared_ptr<Job>> queuedParts_;

  std::mutex audienceMutex_;
  std::function<void()> beforeAnnouncing_;
  FuturePointer future_;
  uint64_t futureTime_ = 0;
  std::shared_ptr<StartQueue::Place> place_;
  bool futureClaimed_ = false;
  std::optional<std::thread::id> completing_;  // The thread that runs the future's callbacks.
  std::condition_variable completed_;
};

}  // namespace regloo::pytorch
