#include "python/core/group.h"

namespace regloo::python {

void Group::setTimeout(std::chrono::milliseconds timeout) {
  const std::lock_guard guard(timeoutMutex_);
  context_->setTimeout(timeout);
}

gloo::Work Group::startMessage(const Operation::Route& route, const void* data, size_t bytes,
                               gloo::DataType type, gloo::DeviceStream stream) {
  const std::lock_guard guard(timeoutMutex_);
  const size_t size = std::max<size_t>(sizeOf(type), 1);
  return route.kind == Operation::Kind::Send
             ? context_->startSend(data, bytes / size, size, type, route.peer, route.tag, stream)
             : context_->startRecv(const_cast<void*>(data), bytes / size, size, type, route.peer,
                                   route.tag, stream);
}

void Group::failContext(const char* reason) noexcept {
  failed_ = true;
  try {
    context_->abort(reason);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // There is no memory to tell the other ranks with, so they time out.
  }
}

void Group::abort(const std::string& reason) {
  failed_ = true;
  context_->abort(reason);
  queue_.open();
}

void Group::close(std::chrono::milliseconds patience) {
  const auto end = std::make_shared<Operation>(shared_from_this(), Operation::Kind::Marker,
                                               "closing", gloo::kNoTimeout);
  end->submit(/*awaited=*/true);
  const bool finished = end->waitFor(patience);
  context_->closeConnections();
  queue_.open();
  if (finished) {
    end->announce();
  } else {
    end->attend();
  }
}

}  // namespace regloo::python
