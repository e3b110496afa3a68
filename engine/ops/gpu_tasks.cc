#include "engine/ops/gpu_tasks.h"

#include <thread>

#include "engine/ops/operation.h"

namespace regloo {

void GpuTasks::flush(const std::shared_ptr<GpuTask>& task, bool moved) {
  if (task->flush(moved)) {
    due_.push_back(task);
  }
}

void GpuTasks::end(std::shared_ptr<GpuTask> task, Listener* listener, const Outcome& outcome) {
  Ending ending{std::move(task), listener, outcome};
  if (ending.task->end(!outcome.error)) {
    conclude(ending);
  } else {
    ending_.push_back(std::move(ending));
    wake();
  }
}

void GpuTasks::conclude(const Ending& ending) {
  active_--;
  if (ending.listener != nullptr) {
    ending.listener->finished(ending.outcome);
  }
}

void GpuTasks::run() {
  ending_.remove_if([&](const Ending& ending) {
    if (!ending.task->end(!ending.outcome.error)) {
      flush(ending.task, /*moved=*/false);
      return false;
    }
    conclude(ending);
    return true;
  });
  if (anyEnding()) {
    wake();
  }
}

// Work on the GPU never waits for anything, so one that takes this long has stopped.
void GpuTasks::endAll() noexcept {
  using namespace std::chrono_literals;
  const auto deadline = Clock::now() + 10s;
  for (; anyEnding(); ending_.pop_front()) {
    while (!ending_.front().task->end(false) && Clock::now() < deadline) {
      std::this_thread::sleep_for(100us);
    }
    conclude(ending_.front());
  }
}

}  // namespace regloo
