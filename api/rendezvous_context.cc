#include "api/transport_context.h"
#include "common/errors.h"
#include "gloo/rendezvous/context.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {
namespace {

std::shared_ptr<transport::Context> createOn(const std::shared_ptr<transport::Device>& device,
                                             const ::gloo::Context& like) {
  if (!device) {
    regloo::throwBadArgument("The device is null. Make one with transport::tcp::CreateDevice.");
  }
  auto context = device->createContext(like.rank, like.size);
  context->setTimeout(like.getTimeout());
  return context;
}

}  // namespace

Context::Context(int rank, int size, int base) : ::gloo::Context(rank, size, base) {}

Context::~Context() = default;

void Context::setParent(const ::gloo::Context& parent) {
  oneHost_ = detail::ContextAccess::communicator(parent).startUp().metOnOneHost();
}

void Context::connectFullMesh(std::shared_ptr<Store> store,
                              std::shared_ptr<transport::Device>& dev) {
  auto connected = createOn(dev, *this);
  if (auto* const ours = dynamic_cast<regloo::TransportContext*>(connected.get())) {
    ours->runId = runId_;
    // A run id of the program's own is how a group spans several launches.
    bool& oneHost = ours->communicator().startUp().oneHost;
    oneHost = oneHost_ || (oneHost && runId_.empty());
  }
  connected->createAndConnectAllPairs(std::move(store));
  device_ = dev;
  transportContext_ = std::move(connected);
}

void Context::connectFullMesh(Store& store, std::shared_ptr<transport::Device>& dev) {
  connectFullMesh(std::shared_ptr<Store>(&store, [](Store* /*borrowed*/) {}), dev);
}

ContextFactory::ContextFactory(std::shared_ptr<::gloo::Context> backingContext)
    : backingContext_(std::move(backingContext)) {
  if (!backingContext_) {
    regloo::throwBadArgument("The backing context of a ContextFactory is null.");
  }
}

std::shared_ptr<::gloo::Context> ContextFactory::makeContext(
    std::shared_ptr<transport::Device>& dev) {
  using Access = detail::ContextAccess;
  auto context = Access::derive(*backingContext_, dev, createOn(dev, *backingContext_));
  Access::communicator(*context).startUp().connect(Access::communicator(*backingContext_).startUp(),
                                                   context->getTimeout());
  return context;
}

}  // namespace rendezvous
GLOO_NAMESPACE_END
