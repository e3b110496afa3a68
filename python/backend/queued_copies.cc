#include "python/backend/queued_copies.h"

namespace regloo::pytorch {

c10::Stream currentStream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

void QueuedCopies::record(c10::Stream stream) {
  auto event = std::make_shared<c10::Event>(stream.device_type());
  const std::lock_guard guard(mutex_);
  event->record(stream);
  latest_.insert_or_assign(stream, std::move(event));
  any_ = true;
}

QueuedCopies::Events QueuedCopies::unfinished() {
  if (!any_) {
    return {};
  }
  const std::lock_guard guard(mutex_);
  std::erase_if(latest_, [](const auto& entry) { return entry.second->query(); });
  any_ = !latest_.empty();
  return latest_;
}

void QueuedCopies::blockCurrentStreams() {
  for (const auto& [stream, event] : unfinished()) {
    event->block(currentStream(stream.device()));
  }
}

void QueuedCopies::synchronize() {
  for (const auto& [stream, event] : unfinished()) {
    event->synchronize();
  }
}

}  // namespace regloo::pytorch
