#include "gloo/context.h"

#include <mutex>
#include <numeric>

#include "api/device.h"
#include "api/transport_context.h"
#include "common/errors.h"

GLOO_NAMESPACE_BEGIN
namespace {

using Access = detail::ContextAccess;
using regloo::throwBadArgument;
using std::chrono::milliseconds;

[[noreturn]] void rejectUnconnected(const Context& context) {
  throwBadArgument(MakeString("The context of rank ", context.rank,
                              " is not connected. Call connectFullMesh first."));
}

}  // namespace

transport::Context& Access::transport(const Context& context) {
  if (context.transportContext_) [[likely]] {
    return *context.transportContext_;
  }
  if (context.size > 1) {
    rejectUnconnected(context);
  }
  static std::mutex mutex;
  const std::lock_guard guard(mutex);
  if (!context.alone_) {
    context.alone_ = regloo::makeIsolatedDevice()->createContext(0, 1);
    context.alone_->setTimeout(context.timeout_);
  }
  return *context.alone_;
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
  context->self_ = context;
  return context;
}

std::shared_ptr<Context> Access::grow(Context& context, std::optional<int> wanted) {
  if (auto grown = communicator(context).grow(wanted, context.timeout_)) {
    return subgroup(context, std::move(grown));
  }
  // The ranks are in order, so the last one tells whether they are the present ones.
  if (std::vector<int>& ranks = context.parentRanks_;
      ranks.empty() || ranks.back() != context.size - 1) {
    ranks.resize(context.size);
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  return context.self_.lock();
}

void Access::allowGrowing(const std::shared_ptr<Context>& context, regloo::JobStore job) {
  communicator(*context).meetNewcomersAt(std::move(job));
  context->self_ = context;
}

std::shared_ptr<Context> Access::join(std::shared_ptr<transport::Device> device,
                                      regloo::JobStore job, milliseconds timeout) {
  Context alone(0, 1);
  alone.transportContext_ = device->createContext(0, 1);
  alone.device_ = std::move(device);
  alone.setTimeout(timeout);
  return subgroup(alone, communicator(alone).join(std::move(job), timeout));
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

std::shared_ptr<Context> Context::grow(int newcomers) {
  return Access::grow(*this, newcomers);
}

std::shared_ptr<Context> Context::grow() {
  return Access::grow(*this, std::nullopt);
}

Stats Context::stats() const {
  return Access::communicator(*this).stats();
}

std::string Context::linkTo(int rank) {
  return Access::communicator(*this).transportTo(rank, timeout_);
}

std::shared_ptr<transport::Device>& Context::getDevice() {
  if (!device_) {
    rejectUnconnected(*this);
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
