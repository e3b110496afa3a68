#include "gloo/collectives.h"

#include <numeric>

#include "api/buffers.h"
#include "api/host_pointers.h"
#include "api/transport_context.h"
#include "api/work_state.h"
#include "common/errors.h"
#include "cuda/services.h"
#include "gloo/context.h"
#include "os/shared_heap.h"

GLOO_NAMESPACE_BEGIN
namespace {

using Access = detail::ContextAccess;
using regloo::throwBadArgument;
using std::chrono::milliseconds;

milliseconds timeoutOf(const Context& context, const Call& call) {
  return call.timeout.count() < 0 ? context.getTimeout() : call.timeout;
}

size_t bytesOf(const char* what, size_t count, size_t elementSize) {
  if (count > std::numeric_limits<ptrdiff_t>::max() / elementSize) {
    throwBadArgument(MakeString(what, " of ", count,
                                " elements is more than memory can hold. Was the count negative?"));
  }
  return count * elementSize;
}

[[gnu::noinline]] void examineBuffers(const Context& context, const Call& call) {
  const auto require = [&](const void* pointer) {
    regloo::requireHostPointer(pointer, call.count, toString(call.collective), context.rank);
  };
  require(call.input);
  require(call.output);
  require(call.residual);
  if (call.inputBlocks != nullptr &&
      (call.collective != CollectiveKind::Scatter || call.root == context.rank)) {
    std::for_each_n(call.inputBlocks, context.size, require);
  }
}

void requireHostBuffers(const Context& context, const Call& call) {
  if (!regloo::isKnownHostPointer(call.input) || !regloo::isKnownHostPointer(call.output) ||
      call.residual != nullptr || call.inputBlocks != nullptr) [[unlikely]] {
    examineBuffers(context, call);
  }
}

Work startOnGpu(Context& context, const Call& call, bool awaited, bool blocking) {
  regloo::Communicator& communicator = Access::communicator(context);
  return detail::WorkState::launchOnGpu(communicator, blocking, [&](detail::WorkState& state) {
    Call kept = call;
    kept.function = nullptr;  // It is refused, and need not be kept.
    return communicator.gpu().start(state.retain(kept, context.size), timeoutOf(context, call),
                                    state, awaited);
  });
}

regloo::Message messageFor(const Context& context, const void* data, size_t count,
                           size_t elementSize, uint64_t tag, DeviceStream stream, DataType type) {
  if (!stream.isCuda()) {
    regloo::requireHostPointer(data, count, "A message", context.rank);
  }
  const size_t bytes = bytesOf("A message", count, elementSize);
  regloo::Message message = regloo::messageOver(const_cast<void*>(data), bytes, 0, bytes, tag);
  message.timeout = context.getTimeout();
  message.stream = stream;
  message.type = type;
  return message;
}

/// Calls `receive` with the ranks that a message may come from.
template <typename Receive>
auto fromSources(const Context& context, int fromRank, Receive receive) {
  if (fromRank != kAnySource) {
    return receive(std::span<const int>(&fromRank, 1));
  }
  std::vector<int> all(context.size);
  std::iota(all.begin(), all.end(), 0);
  return receive(std::span<const int>(all));
}

Work sendFromGpu(Context& context, const regloo::Message& message, int toRank, bool blocking) {
  regloo::Communicator& communicator = Access::communicator(context);
  return detail::WorkState::launchOnGpu(communicator, blocking, [&](regloo::Listener& listener) {
    return communicator.gpu().send(message, toRank, listener, blocking);
  });
}

Work receiveOnGpu(Context& context, const regloo::Message& message, int fromRank, bool blocking) {
  regloo::Communicator& communicator = Access::communicator(context);
  return detail::WorkState::launchOnGpu(communicator, blocking, [&](regloo::Listener& listener) {
    return fromSources(context, fromRank, [&](auto ranks) {
      return communicator.gpu().receive(message, ranks, listener, blocking);
    });
  });
}

}  // namespace

Context& Collectives::self() {
  return static_cast<Context&>(*this);
}

const Context& Collectives::self() const {
  return static_cast<const Context&>(*this);
}

void Collectives::run(const Call& call) {
  if (call.stream.isCuda()) {
    startOnGpu(self(), call, /*awaited=*/true, /*blocking=*/true);
    return;
  }
  requireHostBuffers(self(), call);
  Access::communicator(self()).run(call, timeoutOf(self(), call));
}

Work Collectives::start(const Call& call) {
  if (call.stream.isCuda()) {
    return startOnGpu(self(), call, /*awaited=*/false, /*blocking=*/false);
  }
  requireHostBuffers(self(), call);
  regloo::Communicator& communicator = Access::communicator(self());
  return detail::WorkState::launch(communicator, [&](detail::WorkState& state) {
    communicator.start(state.retain(call, self().size), timeoutOf(self(), call), state);
  });
}

Work Collectives::startAwaited(const Call& call) {
  if (call.stream.isCuda()) {
    return startOnGpu(self(), call, /*awaited=*/true, /*blocking=*/false);
  }
  requireHostBuffers(self(), call);
  regloo::Communicator& communicator = Access::communicator(self());
  return detail::WorkState::launchUnder(communicator, [&](const auto& guard, auto& state) {
    communicator.runOrStart(guard, state.retain(call, self().size), timeoutOf(self(), call), state);
  });
}

std::shared_ptr<void> Collectives::allocateBytes(size_t count, size_t elementSize,
                                                 DeviceStream stream) const {
  const size_t bytes = bytesOf("A buffer", count, elementSize);
  return stream.isCuda() ? regloo::allocateOnGpu(bytes, stream.get())
                         : regloo::heap::allocate(bytes);
}

AlgorithmKind Collectives::algorithmFor(const Call& call) {
  return Access::communicator(self()).algorithmFor(call);
}

Call Collectives::uneven(Call call, const Counts& counts, const Counts* receiveCounts) const {
  const int rank = self().rank;
  const int size = self().size;
  const auto checked = [&](const Counts& given) {
    if (given.size() != static_cast<size_t>(size)) {
      throwBadArgument(MakeString(toString(call.collective), " on rank ", rank, " was given ",
                                  given.size(), " counts, but needs one for each of ", size,
                                  " ranks."));
    }
    return given.data();
  };
  if (call.collective != Kind::Gatherv || rank == call.root) {
    call.counts = checked(counts);
  }
  call.receiveCounts = receiveCounts != nullptr ? checked(*receiveCounts) : nullptr;
  return call;
}

void Collectives::sendBytes(const void* data, size_t count, size_t elementSize, DataType type,
                            int toRank, uint64_t tag, DeviceStream stream) {
  const regloo::Message message = messageFor(self(), data, count, elementSize, tag, stream, type);
  if (stream.isCuda()) {
    sendFromGpu(self(), message, toRank, /*blocking=*/true);
  } else {
    Access::communicator(self()).send(message, toRank);
  }
}

Work Collectives::startSend(const void* data, size_t count, size_t elementSize, DataType type,
                            int toRank, uint64_t tag, DeviceStream stream) {
  const regloo::Message message = messageFor(self(), data, count, elementSize, tag, stream, type);
  if (stream.isCuda()) {
    return sendFromGpu(self(), message, toRank, /*blocking=*/false);
  }
  regloo::Communicator& communicator = Access::communicator(self());
  return detail::WorkState::launch(communicator, [&](regloo::Listener& listener) {
    communicator.startSend(message, toRank, listener);
  });
}

Received Collectives::recvBytes(void* data, size_t count, size_t elementSize, DataType type,
                                int fromRank, uint64_t tag, DeviceStream stream) {
  const regloo::Message message = messageFor(self(), data, count, elementSize, tag, stream, type);
  if (stream.isCuda()) {
    const Work work = receiveOnGpu(self(), message, fromRank, /*blocking=*/true);
    return {work.sourceRank(), work.receivedBytes()};
  }
  regloo::Communicator& communicator = Access::communicator(self());
  const regloo::Outcome outcome = fromSources(
      self(), fromRank, [&](auto ranks) { return communicator.receive(message, ranks); });
  return {outcome.rank, outcome.bytes};
}

Work Collectives::startRecv(void* data, size_t count, size_t elementSize, DataType type,
                            int fromRank, uint64_t tag, DeviceStream stream) {
  const regloo::Message message = messageFor(self(), data, count, elementSize, tag, stream, type);
  if (stream.isCuda()) {
    return receiveOnGpu(self(), message, fromRank, /*blocking=*/false);
  }
  regloo::Communicator& communicator = Access::communicator(self());
  return detail::WorkState::launch(communicator, [&](regloo::Listener& listener) {
    fromSources(self(), fromRank,
                [&](auto ranks) { communicator.startReceive(message, ranks, listener); });
  });
}

GLOO_NAMESPACE_END
