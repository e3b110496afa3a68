#include "python/backend/job.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/jit_type.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include "python/backend/errors.h"

namespace regloo::pytorch {
namespace {

// Callbacks that take longer are the user's, which may be waiting for a later future.
constexpr std::chrono::seconds kLongestBookkeeping{1};

}  // namespace

Job::Job(std::shared_ptr<Group> group, std::shared_ptr<QueuedCopies> copies, Kind kind,
         const char* name, at::Device device, Tensors results, std::chrono::milliseconds timeout)
    : Operation(std::move(group), kind, name, timeout),
      copies_(std::move(copies)),
      device_(device),
      results_(std::move(results)) {
  require(device.is_cpu() || device.is_cuda(), "it takes CPU and CUDA tensors, but got one on ",
          device);
  if (device.is_cuda()) {
    stream_ = currentStream(device);
  }
}

// Messages are queued only in a graph, since two ranks that each receive first would wait for ever.
// There each is a branch, and no send shares a stream with a receive.
void Job::considerQueueing(bool queues, bool async) {
  captured_ = gloo::isCapturing(stream());
  queued_ = captured_ || (queues && stream_ && kind() == Kind::Collective);
  if (captured_) {
    copies_->capturedMessages().forgetEndedCaptures();
  }
  if (captured_ ? isMessage() : queued_ && async) {
    const c10::Stream side = captured_ ? streamFromPool(device_, kind() == Kind::Send ? -2 : -3)
                                       : copies_->sideStream(device_);
    eventAfter(*stream_)->block(side);
    stream_ = side;
  }
}

gloo::DeviceStream Job::stream() const {
  const gloo::DeviceStream plain =
      stream_ ? static_cast<CUstream_st*>(stream_->native_handle()) : gloo::DeviceStream();
  return queued_ ? gloo::queued(plain) : plain;
}

void Job::uses(const at::Tensor& tensor, Access::Mode mode) {
  uses({regionOf(tensor), mode});
  if (queued_) {
    used_.push_back(tensor);
  }
}

Flat& Job::hold(Flat&& flat, Access::Mode mode) {
  for (const at::Tensor& tensor : flat.tensors()) {
    uses(tensor, mode);
  }
  return held_.emplace_back(std::move(flat));
}

Flat& Job::holdOutput(Flat&& flat) {
  Flat& output = hold(std::move(flat), Access::Write);
  if (!output.isOneRun()) {
    then([&output] { output.writeBack(); });
  }
  return output;
}

void Job::perform(const Step& step) {
  const at::AutoDispatchBelowADInplaceOrView withoutAutograd;
  if (!stream_) {
    return step();
  }
  const c10::StreamGuard onOwnStream(*stream_);
  if (captured_) {
    copies_->capturedMessages().order(*this, *stream_);
  } else {
    copies_->blockCurrentStreams();
  }
  step();
  if (queued_ || isLastStep()) {
    lastWork_ = eventAfter(*stream_);
    if (!captured_) {
      copies_->add(*stream_, lastWork_);
    } else if (isMessage()) {
      copies_->capturedMessages().add(*this, *stream_, lastWork_);
    }
    for (const at::Tensor& tensor : queued_ ? used_ : results_) {
      keepForStream(tensor);
    }
  }
}

// A tensor of another stream may be dropped, and must not be reused while this one needs it.
void Job::keepForStream(const at::Tensor& tensor) const {
  if (!tensor.has_storage() || !tensor.is_cuda()) {
    return;
  }
  if (queued_ && !captured_ && tensor.storage().allocator() == nullptr) {
    copies_->keep(tensor, lastWork_);
  } else {
    c10::impl::VirtualGuardImpl(device_.type())
        .recordDataPtrOnStream(tensor.storage().data_ptr(), *stream_);
  }
}

void Job::include(std::shared_ptr<Job> part) {
  if (part->queued_) {
    queuedParts_.push_back(part);
  }
  dependOn(std::move(part));
}

bool Job::isStillQueued() const {
  return (queued_ && !captured_ && lastWork_ && !lastWork_->query()) ||
         std::ranges::any_of(queuedParts_, &Job::isStillQueued);
}

void Job::checkQueuedWork() const {
  checkQueuedCalls();
  std::ranges::for_each(queuedParts_, &Job::checkQueuedCalls);
}

void Job::blockCurrentStreams() const {
  std::ranges::for_each(queuedParts_, &Job::blockCurrentStreams);
  if (!queued_) {
    if (std::ranges::none_of(queuedParts_, &Job::captured_)) {
      copies_->blockCurrentStreams();
    }
  } else if (lastWork_ && currentStream(device_) != stream_) {
    lastWork_->block(currentStream(device_));
  }
}

std::exception_ptr Job::translate() const {
  return translateError(name(), context().rank);
}

FuturePointer Job::future() {
  std::unique_lock lock(audienceMutex_);
  if (!future_) {
    future_ = c10::make_intrusive<c10::ivalue::Future>(
        c10::ListType::ofTensors(), stream_ ? std::vector{device_} : std::vector<at::Device>());
    futureTime_ = StartQueue::logicalTime();
  }
  lock.unlock();
  attend();
  return future_;
}

void Job::reservePlace(std::weak_ptr<const void> handle) {
  std::unique_lock lock(audienceMutex_);
  if (futureClaimed_) {
    lock.unlock();
    future_->wait();
  } else if (!place_) {
    // Torch does not tell whether a future has callbacks, but whatever combines futures keeps them.
    place_ = group().queue().reserve([this, handle = std::move(handle)] {
      return future_.use_count() > (handle.expired() ? 1 : 2);
    });
  }
}

void Job::onAnnounce() {
  std::unique_lock lock(audienceMutex_);
  const std::function<void()> before = std::exchange(beforeAnnouncing_, nullptr);
  const bool hasFuture = future_.defined();
  const bool claimed = hasFuture && std::exchange(futureClaimed_, true);
  if (claimed) {
    awaitUnseenCallbacks(lock);
  } else if (hasFuture) {
    completing_ = std::this_thread::get_id();
  }
  lock.unlock();
  if (before) {
    before();
  }
  if (claimed) {
    future_->wait();
  } else if (hasFuture) {
    completeFuture();
  }
}

// `collect_all` counts its futures in their callbacks, and runs its own after the last. That must
// be the latest collective's, as only that has kept its place.
void Job::awaitUnseenCallbacks(std::unique_lock<std::mutex>& lock) {
  if (place_ && completing_ && completing_ != std::this_thread::get_id() &&
      !group().queue().holds(*place_)) {
    completed_.wait_for(lock, kLongestBookkeeping, [this] { return !completing_; });
    completing_.reset();
  }
}

void Job::completeFuture() {
  const auto scope = place_ ? StartQueue::Scope(place_) : StartQueue::Scope(futureTime_);
  const auto tellWaiters = c10::make_scope_exit([this] {
    const std::lock_guard guard(audienceMutex_);
    completing_.reset();
    completed_.notify_all();
  });
  if (error()) {
    return future_->setError(error());
  }
  try {
    const c10::OptionalStreamGuard onOwnStream(stream_);
    blockCurrentStreams();
    future_->markCompleted(results_);
  } catch (const std::exception&) {
    if (future_->completed()) {
      throw;  // From a callback.
    }
    future_->setError(std::current_exception());
  }
}

}  // namespace regloo::pytorch
