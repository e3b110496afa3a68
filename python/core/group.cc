#include "python/core/group.h"

#include "gloo/half.h"

namespace regloo::pytorch {

void Group::setTimeout(std::chrono::milliseconds timeout) {
  const std::lock_guard guard(timeoutMutex_);
  context_->setTimeout(timeout);
}

gloo::Work Group::startMessage(const Operation::Route& route, const void* data, size_t bytes,
                               gloo::DataType type, gloo::DeviceStream stream) {
  const std::lock_guard guard(timeoutMutex_);
  // The library can pack the floating-point types, and fills them with NaN if a queued call fails.
  const auto startAs = [&]<typename T>(T /*element*/) {
    T* const elements = static_cast<T*>(const_cast<void*>(data));
    return route.kind == Operation::Kind::Send
               ? context_->sendAsync(elements, bytes / sizeof(T), route.peer, route.tag, stream)
               : context_->recvAsync(elements, bytes / sizeof(T), route.peer, route.tag, stream);
  };
  switch (type) {
    case gloo::DataType::Float16: return startAs(gloo::float16());
    case gloo::DataType::BFloat16: return startAs(gloo::bfloat16());
    case gloo::DataType::Float32: return startAs(float{});
    case gloo::DataType::Float64: return startAs(double{});
    default: return startAs(char{});
  }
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
