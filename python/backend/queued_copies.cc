#include "python/backend/queued_copies.h"

#include <thread>

namespace regloo::pytorch {

c10::Stream currentStream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

std::shared_ptr<c10::Event> eventAfter(c10::Stream stream) {
  auto event = std::make_shared<c10::Event>(stream.device_type());
  event->record(stream);
  return event;
}

void QueuedCopies::add(c10::Stream stream, std::shared_ptr<c10::Event> event) {
  const std::lock_guard guard(mutex_);
  latest_.insert_or_assign(stream, std::move(event));
  any_ = true;
}

void QueuedCopies::keep(at::Tensor tensor, std::shared_ptr<c10::Event> event) {
  const std::lock_guard guard(mutex_);
  kept_.emplace_back(std::move(tensor), std::move(event));
  any_ = true;
}

QueuedCopies::Events QueuedCopies::unfinished() {
  if (!any_) {
    return {};
  }
  decltype(kept_) released;  // Freeing may wait for the GPU, so not under the lock.
  const std::lock_guard guard(mutex_);
  const auto inUse = [](const auto& entry) { return !entry.second->query(); };
  released.splice(released.end(), kept_, kept_.begin(), std::ranges::find_if(kept_, inUse));
  std::erase_if(latest_, [](const auto& entry) { return entry.second->query(); });
  any_ = !latest_.empty() || !kept_.empty();
  return latest_;
}

void QueuedCopies::blockCurrentStreams() {
  for (const auto& [stream, event] : unfinished()) {
    event->block(currentStream(stream.device()));
  }
}

c10::Stream QueuedCopies::sideStream(c10::Device device) {
  const std::lock_guard guard(mutex_);
  auto known = sideStreams_.find(device);
  if (known == sideStreams_.end()) {
    known = sideStreams_.emplace(device, streamFromPool(device, -1)).first;
  }
  return known->second;
}

c10::Stream streamFromPool(c10::Device device, int priority) {
  return c10::impl::VirtualGuardImpl(device.type()).getNewStream(device, priority);
}

void QueuedCopies::await(std::chrono::milliseconds patience) try {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!unfinished().empty() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
} catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): the GPU has stopped.
}

void QueuedCopies::synchronize() {
  for (const auto& [stream, event] : unfinished()) {
    event->synchronize();
  }
}

}  // namespace regloo::pytorch
