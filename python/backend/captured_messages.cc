#include "python/backend/captured_messages.h"

namespace regloo::pytorch {

void CapturedMessages::forgetEndedCaptures() {
  const std::lock_guard guard(mutex_);
  entries_.remove_if([](const Entry& entry) {
    return !gloo::isCapturing(static_cast<CUstream_st*>(entry.stream.native_handle()));
  });
}

void CapturedMessages::order(const Operation& operation, c10::Stream stream) {
  const std::lock_guard guard(mutex_);
  for (const Entry& earlier : entries_) {
    if ((operation.isMessage() && operation.route().competesWith(earlier.route)) ||
        conflict(operation.accesses(), earlier.accesses)) {
      earlier.end->block(stream);
    }
  }
}

void CapturedMessages::add(const Operation& message, c10::Stream stream,
                           std::shared_ptr<c10::Event> end) {
  const std::lock_guard guard(mutex_);
  entries_.push_back({message.route(), message.accesses(), stream, std::move(end)});
}

}  // namespace regloo::pytorch
