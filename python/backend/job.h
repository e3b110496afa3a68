#pragma once

#include <ATen/core/ivalue.h>
#include <c10/core/Event.h>

#include <atomic>
#include <list>
#include <mutex>
#include <optional>

#include "gloo/context.h"
#include "python/backend/flat.h"

namespace regloo::pytorch {

/// What a backend shares with its jobs.
struct Membership {
  std::shared_ptr<gloo::Context> context;
  std::atomic<bool> failed = false;
  std::atomic<uint64_t> latestChain = 0;  ///< That of the latest collective: see `Job::joinChain`.
  std::atomic<bool> warnedOfOrder = false;
};

/// One call of torch.distributed: calls of the library, and the steps that follow them, such as
/// copying into strided outputs. Whoever waits for it runs those steps. Only a job that has a
/// future, or that nobody is left to wait for, involves another thread.
class Job : public std::enable_shared_from_this<Job> {
 public:
  using Step = std::function<void(Job&)>;

  /// On a GPU, all its work is ordered on the stream that is current now.
  Job(std::shared_ptr<Membership> membership, const char* name, at::Device device, Tensors results,
      std::chrono::milliseconds timeout);

  gloo::Context& context() const { return *membership_->context; }
  const char* name() const { return name_; }
  at::Device device() const { return device_; }
  std::chrono::milliseconds timeout() const { return timeout_; }
  gloo::DeviceStream stream() const;

  // For whoever builds the job, and for its steps.

  /// The result lives as long as the library may use it.
  Flat& hold(Flat flat) { return held_.emplace_back(std::move(flat)); }
  /// Also writes it back at the end, if it is a copy.
  Flat& holdOutput(Flat flat);
  /// `start` returns a call of the library.
  template <typename Start>
  void add(Start start) {
    calls_.emplace_back();  // Once it has started, nothing may throw.
    calls_.back() = start();
  }
  /// The same for a message, whose time runs only once it is waited for, as with the gloo backend.
  template <typename Start>
  void addMessage(Start start) {
    add(start);
    untimed_ = calls_.back();
    untimed_.setTimeout(gloo::kNoTimeout);
  }
  /// For a collective. One that a future's callback starts joins the chain of that future's job,
  /// and any other begins one. Warns if chains interleave, as their order then depends on timing.
  void joinChain(uint64_t ownNumber);
  void dependOn(std::shared_ptr<Job> other) { earlier_.push_back(std::move(other)); }
  /// The step runs once all calls so far have succeeded. It may add calls and steps.
  void then(Step step) { steps_.push_back(std::move(step)); }
  /// Runs `callback`, which must not throw, just before the future is completed.
  void onEnd(std::function<void()> callback) { onEnd_ = std::move(callback); }
  /// Takes the exception being handled as the outcome, unless there is one. No step runs after it.
  void noteError();
  /// Whether anything is left to do when its calls end. Other ranks may be waiting for a step.
  bool needsAttention() const { return !steps_.empty() || onEnd_; }

  // For any thread.

  /// Runs the steps that are due. Returns the call that holds up the rest, if there is one.
  std::optional<gloo::Work> advance();
  /// Whether it finished in that time. The waiting thread does the library's work.
  bool waitFor(std::chrono::milliseconds patience);
  /// Starts the time of its messages.
  void startClock();
  /// From now on it finishes without being waited for, and keeps itself alive until then.
  void attend();
  c10::intrusive_ptr<c10::ivalue::Future> future();
  /// Completes the future of a finished job, and returns once somebody has.
  void announce();
  bool announced() const;

  bool finished() const { return finished_; }
  // Of a finished job:
  std::exception_ptr error() const { return error_; }
  const Tensors& results() const { return results_; }
  int sourceRank() const { return calls_.empty() ? -1 : calls_.front().sourceRank(); }
  /// Makes the current stream wait for what the steps have queued.
  void blockCurrentStream() const;

 private:
  std::optional<gloo::Work> firstUnfinished();
  void runStep();
  void follow();

  const std::shared_ptr<Membership> membership_;
  const char* const name_;
  const at::Device device_;
  const Tensors results_;
  const std::chrono::milliseconds timeout_;
  std::optional<c10::Stream> stream_;

  std::mutex mutex_;
  std::list<Flat> held_;
  std::vector<gloo::Work> calls_;
  gloo::Work untimed_;
  uint64_t chain_ = 0;
  size_t finishedCalls_ = 0;
  std::vector<std::shared_ptr<Job>> earlier_;
  std::list<Step> steps_;
  std::vector<std::shared_ptr<c10::Event>> events_;
  std::exception_ptr error_;
  std::atomic<bool> finished_ = false;
  std::atomic<bool> attended_ = false;

  mutable std::mutex audienceMutex_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  bool futureClaimed_ = false;
  std::function<void()> onEnd_;
};

}  // namespace regloo::pytorch
