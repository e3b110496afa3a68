#pragma once

#include <vector>

#include "cuda/pointers.h"
#include "cuda/queues/mailbox.h"
#include "cuda/queues/work_queue.h"

namespace regloo::cuda {

/// For a call that its caller waits for. Each job is launched on one of the library's streams when
/// it is due, so no stream ever waits for another rank.
class LaunchedQueue final : public WorkQueue {
 public:
  LaunchedQueue(Gpu& gpu, const CallerStream& stream);

  bool reached() override { return !behind_ || load(mailbox_->left) != 0; }
  uint32_t push(const GpuJob& job, Gpu::Lane lane) override;
  bool finished(uint32_t job, Gpu::Lane lane) override { return load(mailbox_->done[lane]) >= job; }
  bool readsFromNics() const override { return true; }
  void noteNicWrite() override { nicHasWritten_ = true; }
  void cancel() override;

 private:
  struct Entry {
    GpuJob job;
    Gpu::Lane lane;
    uint32_t number;
  };

  bool handOver(bool /*moved*/) override { return std::exchange(hasNews_, false); }
  void launch() override;
  bool drained() override;

  Mailbox mailbox_;
  bool behind_ = false;
  std::array<uint32_t, 2> pushed_{};
  bool hasNews_ = false;
  std::atomic<bool> nicHasWritten_ = false;
  std::mutex waitingMutex_;  // Never held in the driver.
  std::vector<Entry> waiting_;
  std::mutex launchMutex_;  // Keeps the jobs in order.
};

}  // namespace regloo::cuda
