#include "python/core/group.h"

namespace regloo::pytorch {

void Group::setTimeout(std::chrono::milliseconds timeout) {
  const std::lock_guard guard(timeoutMutex_);
  context_->setTimeout(timeout);
}

gloo::Work Group::startMessage(const Operation::Route& route, const void* data, size_t bytes,
                               gloo::DeviceStream stream) {
  auto* const buffer = static_cast<char*>(const_cast<void*>(data));
  const std::lock_guard guard(timeoutMutex_);
  return route.kind == Operation::Kind::Send
             ? context_->sendAsync(buffer, bytes, route.peer, route.tag, stream)
             : context_->recvAsync(buffer, bytes, route.peer, route.tag, stream);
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

}  // namespace regloo::pytorch
