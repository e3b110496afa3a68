#include "python/backend/job.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/jit_type.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include "gloo/common/utils.h"
#include "python/backend/completer.h"
#include "python/backend/errors.h"

namespace regloo::pytorch {
namespace {

thread_local const Job* announcing = nullptr;  // The job whose future's callbacks are running.

c10::Stream currentStream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

bool hasFailed(const gloo::Work& call) {
  try {
    call.test();
    return false;
  } catch (const std::exception&) {
    return true;
  }
}

}  // namespace

Job::Job(std::shared_ptr<Membership> membership, const char* name, at::Device device,
         Tensors results, std::chrono::milliseconds timeout)
    : membership_(std::move(membership)),
      name_(name),
      device_(device),
      results_(std::move(results)),
      timeout_(timeout) {
  require(device.is_cpu() || device.is_cuda(), "it takes CPU and CUDA tensors, but got one on ",
          device);
  if (device.is_cuda()) {
    stream_ = currentStream(device);
  }
}

gloo::DeviceStream Job::stream() const {
  return stream_ ? static_cast<CUstream_st*>(stream_->native_handle()) : gloo::DeviceStream();
}

Flat& Job::holdOutput(Flat flat) {
  Flat& output = hold(std::move(flat));
  if (output.isCopy()) {
    then([&output](Job& /*job*/) { output.writeBack(); });
  }
  return output;
}

void Job::joinChain(uint64_t ownNumber) {
  const bool inCallback = announcing != nullptr && announcing->membership_ == membership_;
  chain_ = inCallback ? announcing->chain_ : ownNumber;
  if (membership_->latestChain.exchange(chain_) != chain_ && inCallback &&
      !membership_->warnedOfOrder.exchange(true)) {
    GLOO_WARN("On rank ", context().rank, " (", gloo::getHostname(),
              ") a future's callback has started ", name_,
              " after other calls on its group. Ranks may then start calls in different"
              " orders, and mix up those of equal size. With a DDP hook such as PowerSGD's, use one"
              " bucket or wait for each before the next.");
  }
}

void Job::startClock() {
  const std::lock_guard guard(mutex_);
  std::exchange(untimed_, {}).setTimeout(timeout_);
  for (const auto& other : earlier_) {
    other->startClock();
  }
}

std::optional<gloo::Work> Job::advance() {
  std::list<Flat> released;  // Outside the lock, as releasing a tensor may take the GIL.
  const std::lock_guard guard(mutex_);
  while (!finished_) {
    // Even after an error, as the other calls still use their buffers.
    if (std::optional<gloo::Work> call = firstUnfinished()) {
      return call;
    }
    if (error_ || steps_.empty()) {
      steps_.clear();
      released.swap(held_);
      finished_ = true;
    } else {
      runStep();
    }
  }
  return std::nullopt;
}

std::optional<gloo::Work> Job::firstUnfinished() {
  for (; finishedCalls_ < calls_.size(); finishedCalls_++) {
    try {
      if (!calls_[finishedCalls_].test()) {
        return calls_[finishedCalls_];
      }
    } catch (const std::exception&) {
      membership_->failed = true;
      noteError();
    }
  }
  for (; !earlier_.empty(); earlier_.pop_back()) {
    Job& other = *earlier_.back();
    if (std::optional<gloo::Work> call = other.advance()) {
      return call;
    }
    error_ = error_ ? error_ : other.error_;
    events_.insert(events_.end(), other.events_.begin(), other.events_.end());
  }
  return std::nullopt;
}

void Job::runStep() {
  const Step step = std::move(steps_.front());
  steps_.pop_front();
  try {
    const at::AutoDispatchBelowADInplaceOrView withoutAutograd;
    const c10::OptionalStreamGuard onOwnStream(stream_);
    step(*this);
    if (stream_ && steps_.empty()) {
      events_.push_back(std::make_shared<c10::Event>(device_.type()));
      events_.back()->record(*stream_);
      // An output from another stream may be dropped, and must not be reused before it is written.
      for (const at::Tensor& result : results_) {
        if (result.has_storage()) {
          c10::impl::VirtualGuardImpl(device_.type())
              .recordDataPtrOnStream(result.storage().data_ptr(), *stream_);
        }
      }
    }
  } catch (const std::exception&) {
    noteError();
  }
}

void Job::noteError() {
  if (!error_) {
    error_ = translateError(name_, context().rank);
  }
}

bool Job::waitFor(std::chrono::milliseconds patience) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + patience;
  while (const std::optional<gloo::Work> call = advance()) {
    try {
      if (!call->waitFor(std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()))) {
        return false;
      }
    } catch (const std::exception&) {
      if (!hasFailed(*call)) {
        throw;  // The wait itself has failed, as it does in a forked child.
      }
    }
  }
  return true;
}

void Job::attend() {
  if (finished_) {
    announce();
  } else if (!attended_.exchange(true)) {
    try {
      follow();
    } catch (const std::exception&) {
      attended_ = false;
      throw;
    }
  }
}

void Job::follow() {
  const std::optional<gloo::Work> call = advance();
  if (!call) {
    return announce();
  }
  // The library's thread keeps no reference, so it never releases a tensor and needs no GIL.
  call->then([self = shared_from_this()](const std::exception_ptr& /*error*/) mutable {
    completer::post([self = std::move(self)] { self->follow(); });
  });
}

c10::intrusive_ptr<c10::ivalue::Future> Job::future() {
  std::unique_lock lock(audienceMutex_);
  if (!future_) {
    future_ = c10::make_intrusive<c10::ivalue::Future>(
        c10::ListType::ofTensors(), stream_ ? std::vector{device_} : std::vector<at::Device>());
  }
  lock.unlock();
  attend();
  return future_;
}

void Job::announce() {
  std::unique_lock lock(audienceMutex_);
  const std::function<void()> onEnd = std::exchange(onEnd_, nullptr);
  const auto future = future_;
  const bool claimed = future && std::exchange(futureClaimed_, true);
  lock.unlock();
  if (onEnd) {
    onEnd();
  }
  if (claimed) {
    future->wait();
  } else if (future && error_) {
    future->setError(error_);
  } else if (future) {
    const c10::OptionalStreamGuard onOwnStream(stream_);
    if (stream_) {
      blockCurrentStream();
    }
    const Job* const outer = std::exchange(announcing, this);
    const auto restore = c10::make_scope_exit([outer] { announcing = outer; });
    future->markCompleted(results_);
  }
}

bool Job::announced() const {
  const std::lock_guard guard(audienceMutex_);
  return finished_ && (!future_ || future_->completed());
}

void Job::blockCurrentStream() const {
  for (const auto& event : events_) {
    event->block(currentStream(event->device()));
  }
}

}  // namespace regloo::pytorch
