#pragma once

#include <atomic>
#include <list>
#include <string>

#include "common/deadline.h"
#include "cuda/gpu.h"

namespace regloo::cuda {

/// Where an engine puts the GPU work of one call. It pushes a job only once the operands are there,
/// so the jobs in flight depend neither on each other nor on another rank.
///
/// Only `serve` calls the driver. The rest is for the holder of the engine's lock.
class WorkQueue {
 public:
  explicit WorkQueue(Gpu& gpu) : gpu_(gpu) {}
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;
  virtual ~WorkQueue() = default;

  /// Whether the caller's stream has finished its earlier work. No job may come before that.
  virtual bool reached() = 0;
  /// Returns a number for `finished`.
  virtual uint32_t push(const GpuJob& job, Gpu::Lane lane) = 0;
  virtual bool finished(uint32_t job, Gpu::Lane lane) = 0;
  /// Whether its jobs can see what a NIC has written to the GPU.
  virtual bool readsFromNics() const = 0;
  /// Comes between such a write and the job that reads it.
  virtual void noteNicWrite() {}

  /// Follows each advance of the call. Returns whether `serve` is due.
  bool flush(bool moved);
  /// Drops the jobs that have not been handed to the GPU.
  virtual void cancel() = 0;
  /// Whether the GPU has done with all the memory of its jobs.
  bool idle() { return failed_ || drained(); }
  /// Once it is idle.
  virtual void end(bool /*succeeded*/) {}
  /// Throws an Error if the driver has reported one.
  void check() const;

  /// For any thread that holds no engine's lock.
  void serve() noexcept;

 protected:
  /// Returns whether there is something for `launch`.
  virtual bool handOver(bool moved) = 0;
  virtual void launch() {}
  virtual bool drained() = 0;
  /// For the exception in flight.
  void fail() noexcept;

  Gpu& gpu_;

 private:
  Deadline checkAt_{};
  std::atomic<bool> checkDue_ = false;
  std::atomic<bool> awaitsServing_ = false;
  std::atomic<bool> failing_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

/// How far the GPU has got with some bytes whose pieces are pushed in order.
class Progress {
 public:
  Progress(WorkQueue& queue, Gpu::Lane lane) : queue_(queue), lane_(lane) {}

  void push(const GpuJob& job, size_t bytes) {
    pieces_.push_back({queue_.push(job, lane_), queued_ += bytes});
  }
  /// For bytes that have been dealt with otherwise, before the first piece.
  void startAt(size_t position) { queued_ = done_ = position; }
  /// Tells whether `done` has grown.
  bool poll() {
    const size_t before = done_;
    for (; busy() && queue_.finished(pieces_.front().job, lane_); pieces_.pop_front()) {
      done_ = pieces_.front().end;
    }
    return done_ > before;
  }

  size_t queued() const { return queued_; }
  size_t done() const { return done_; }
  bool busy() const { return !pieces_.empty(); }

 private:
  struct Piece {
    uint32_t job;
    size_t end;
  };

  WorkQueue& queue_;
  Gpu::Lane lane_;
  std::list<Piece> pieces_;
  size_t queued_ = 0;
  size_t done_ = 0;
};

}  // namespace regloo::cuda
