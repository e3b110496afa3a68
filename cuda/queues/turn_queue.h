#pragma once

#include <deque>

#include "cuda/pointers.h"
#include "cuda/queues/mailbox.h"
#include "cuda/queues/work_queue.h"

namespace regloo::cuda {

/// What a queued call puts on its caller's stream: turns, each a wait for a flag and a kernel that
/// runs the jobs which the engine has left in the mailbox by then. The last kernel stays until the
/// call ends, so any number of turns is right. More of them keep a shared GPU free between batches.
///
/// A call that the host works out has one turn with no kernel, between a copy to pinned memory and
/// one back. Processes that share a GPU then do not have to take turns on it.
struct Turns {
  /// Needs no Scope.
  void queue(const Gpu& gpu, const CallerStream& stream) const;
  /// Lets the stream go on.
  void end(bool succeeded) const;

  std::shared_ptr<Mailbox> mailbox;
  gloo::DataType type;
  std::span<const char> input;
  std::span<char> output;
  // Either these,
  uint32_t count = 0;
  GpuRelay* relay = nullptr;
  // or these, which do not overlap.
  char* inputMirror = nullptr;
  char* outputMirror = nullptr;
};

/// Feeds those turns. It needs nothing further of the driver, so `cudaFree` or the loading of a
/// kernel, which wait for the stream, cannot hold it up.
class TurnQueue final : public WorkQueue {
 public:
  TurnQueue(Gpu& gpu, Turns turns)
      : WorkQueue(gpu), turns_(std::move(turns)), mailbox_(*turns_.mailbox->get()) {}
  ~TurnQueue() override { end(false); }

  /// Calls the driver. Returns false after an error, which shows in `check`.
  bool queueTurns(const CallerStream& stream) noexcept;

  bool reached() override { return load(mailbox_.reached) != 0; }
  uint32_t push(const GpuJob& job, Gpu::Lane lane) override;
  bool finished(uint32_t job, Gpu::Lane lane) override;
  bool readsFromNics() const override;
  void cancel() override { waiting_.clear(); }
  void end(bool succeeded) final;

 private:
  bool handOver(bool moved) override;
  bool drained() override { return finished(handedOver_, Gpu::kInward); }

  const Turns turns_;
  GpuMailbox& mailbox_;
  std::deque<GpuJob> waiting_;
  uint32_t opened_ = 0;
  uint32_t handedOver_ = 0;
  uint32_t finished_ = 0;
  int postponed_ = 0;
  bool ended_ = false;
};

}  // namespace regloo::cuda
