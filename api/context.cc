#include "gloo/context.h"

#include <numeric>

#include "api/buffers.h"
#include "api/host_pointers.h"
#include "api/transport_context.h"
#include "api/work_state.h"
#include "common/errors.h"
#include "gloo/common/utils.h"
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

void requireHostBuffers(const Context& context, const Call& call) {
  const auto require = [&](const void* pointer) {
    if (!regloo::isHostPointer(pointer)) [[unlikely]] {
      regloo::rejectGpuPointer(pointer, toString(call.collective), context.rank);
    }
  };
  require(call.input);
  require(call.output);
  require(call.residual);
  if (call.inputBlocks != nullptr &&
      (call.collective != CollectiveKind::Scatter || call.root == context.rank)) {
    std::for_each_n(call.inputBlocks, context.size, require);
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
    regloo::requireHostPointer(data, "A message", context.rank);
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
  std::vector<int> others(context.size);
  std::iota(others.begin(), others.end(), 0);
  others.erase(others.begin() + context.rank);
  return receive(std::span<const int>(others));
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

transport::Context& Access::transport(const Context& context) {
  if (!context.transportContext_) {
    throwBadArgument(MakeString("The context of rank ", context.rank,
                                " is not connected. Call connectFullMesh first."));
  }
  return *context.transportContext_;
}

std::shared_ptr<Context> Access::derive(const Context& parent,
                                        std::shared_ptr<transport::Device> device,
                                        std::shared_ptr<transport::Context> transport) {
  auto context = std::make_shared<Context>(transport->rank, transport->size, parent.base);
  context->timeout_ = parent.timeout_;
  transport->setTimeout(parent.timeout_);
  context->device_ = std::move(device);
  context->transportContext_ = std::move(transport);
  return context;
}

Context::Context(int rank, int size, int base) : rank(rank), size(size), base(base) {
  regloo::checkRankAndSize(rank, size);
}

Context::~Context() = default;

void Context::setTimeout(milliseconds timeout) {
  regloo::checkTimeout(timeout);
  timeout_ = timeout;
  if (transportContext_) {
    transportContext_->setTimeout(timeout);
  }
}

void Context::closeConnections() {
  if (transportContext_) {
    Access::communicator(*this).close();
  }
}

std::shared_ptr<Context> Access::subgroup(const Context& parent,
                                          std::unique_ptr<regloo::Communicator> child) {
  if (!child) {
    return nullptr;
  }
  std::vector<int> parentRanks = std::move(child->parentRanks);
  auto context =
      derive(parent, parent.device_, std::make_shared<regloo::TransportContext>(std::move(child)));
  context->parentRanks_ = std::move(parentRanks);
  return context;
}

std::shared_ptr<Context> Context::split(int color, int key) {
  return Access::subgroup(*this, Access::communicator(*this).split(color, key, timeout_));
}

void Context::abort(const std::string& reason) {
  Access::communicator(*this).abort(reason);
}

std::shared_ptr<Context> Context::shrink() {
  return Access::subgroup(*this, Access::communicator(*this).shrink(timeout_));
}

void Context::run(const Call& call) {
  if (call.stream.isCuda()) {
    startOnGpu(*this, call, /*awaited=*/true, /*blocking=*/true);
    return;
  }
  requireHostBuffers(*this, call);
  Access::communicator(*this).run(call, timeoutOf(*this, call));
}

Work Context::start(const Call& call) {
  if (call.stream.isCuda()) {
    return startOnGpu(*this, call, /*awaited=*/false, /*blocking=*/false);
  }
  requireHostBuffers(*this, call);
  regloo::Communicator& communicator = Access::communicator(*this);
  return detail::WorkState::launch(communicator, [&](detail::WorkState& state) {
    communicator.start(state.retain(call, size), timeoutOf(*this, call), state);
  });
}

Work Context::startAwaited(const Call& call) {
  if (call.stream.isCuda()) {
    return startOnGpu(*this, call, /*awaited=*/true, /*blocking=*/false);
  }
  requireHostBuffers(*this, call);
  regloo::Communicator& communicator = Access::communicator(*this);
  return detail::WorkState::launchUnder(communicator, [&](const auto& guard, auto& state) {
    communicator.runOrStart(guard, state.retain(call, size), timeoutOf(*this, call), state);
  });
}

std::shared_ptr<void> Context::allocateBytes(size_t count, size_t elementSize,
                                             DeviceStream stream) const {
  const size_t bytes = bytesOf("A buffer", count, elementSize);
  return stream.isCuda() ? regloo::allocateOnGpu(bytes, stream.get())
                         : regloo::heap::allocate(bytes);
}

AlgorithmKind Context::algorithmFor(const Call& call) {
  return Access::communicator(*this).algorithmFor(call);
}

std::string Context::linkTo(int rank) {
  return Access::communicator(*this).transportTo(rank, timeout_);
}

Call Context::uneven(Call call, const Counts& counts, const Counts* receiveCounts) const {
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

void Context::sendBytes(const void* data, size_t count, size_t elementSize, DataType type,
                        int toRank, uint64_t tag, DeviceStream stream) {
  const regloo::Message message = messageFor(*this, data, count, elementSize, tag, stream, type);
  if (stream.isCuda()) {
    sendFromGpu(*this, message, toRank, /*blocking=*/true);
  } else {
    Access::communicator(*this).send(message, toRank);
  }
}

Work Context::startSend(const void* data, size_t count, size_t elementSize, DataType type,
                        int toRank, uint64_t tag, DeviceStream stream) {
  const regloo::Message message = messageFor(*this, data, count, elementSize, tag, stream, type);
  if (stream.isCuda()) {
    return sendFromGpu(*this, message, toRank, /*blocking=*/false);
  }
  regloo::Communicator& communicator = Access::communicator(*this);
  return detail::WorkState::launch(communicator, [&](regloo::Listener& listener) {
    communicator.startSend(message, toRank, listener);
  });
}

Received Context::recvBytes(void* data, size_t count, size_t elementSize, DataType type,
                            int fromRank, uint64_t tag, DeviceStream stream) {
  const regloo::Message message = messageFor(*this, data, count, elementSize, tag, stream, type);
  if (stream.isCuda()) {
    const Work work = receiveOnGpu(*this, message, fromRank, /*blocking=*/true);
    return {work.sourceRank(), work.receivedBytes()};
  }
  regloo::Communicator& communicator = Access::communicator(*this);
  const regloo::Outcome outcome = fromSources(
      *this, fromRank, [&](auto ranks) { return communicator.receive(message, ranks); });
  return {outcome.rank, outcome.bytes};
}

Work Context::startRecv(void* data, size_t count, size_t elementSize, DataType type, int fromRank,
                        uint64_t tag, DeviceStream stream) {
  const regloo::Message message = messageFor(*this, data, count, elementSize, tag, stream, type);
  if (stream.isCuda()) {
    return receiveOnGpu(*this, message, fromRank, /*blocking=*/false);
  }
  regloo::Communicator& communicator = Access::communicator(*this);
  return detail::WorkState::launch(communicator, [&](regloo::Listener& listener) {
    fromSources(*this, fromRank,
                [&](auto ranks) { communicator.startReceive(message, ranks, listener); });
  });
}

std::shared_ptr<transport::Device>& Context::getDevice() {
  if (!device_) {
    Access::transport(*this);  // Throws.
  }
  return device_;
}

std::unique_ptr<transport::Pair>& Context::getPair(int i) {
  return Access::transport(*this).getPair(i);
}

std::unique_ptr<transport::UnboundBuffer> Context::createUnboundBuffer(void* ptr, size_t size) {
  return Access::transport(*this).createUnboundBuffer(ptr, size);
}

std::unique_ptr<transport::RemoteKey> Context::deserializeRemoteKey(const std::string& serialized) {
  return Access::transport(*this).deserializeRemoteKey(serialized);
}

int Context::nextSlot(int numToSkip) {
  if (numToSkip <= 0) {
    throwBadArgument(
        MakeString("nextSlot was asked for ", numToSkip, " slots, but needs 1 or more."));
  }
  return slot_.fetch_add(numToSkip);
}

GLOO_NAMESPACE_END
