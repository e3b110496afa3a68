#include "api/transport_context.h"

#include <typeinfo>

#include "api/buffers.h"
#include "api/compat/pair.h"
#include "api/compat/remote_key.h"
#include "common/errors.h"
#include "common/limits.h"
#include "rendezvous/launcher/launcher.h"

namespace regloo {

TransportContext::TransportContext(std::shared_ptr<Communicator> communicator)
    : Context(communicator->rank, communicator->size), communicator_(std::move(communicator)) {
  communicator_->setTimeout(timeout_);
}

void TransportContext::setTimeout(std::chrono::milliseconds timeout) {
  Context::setTimeout(timeout);
  communicator_->setTimeout(timeout);
}

TransportContext& TransportContext::from(gloo::transport::Context& context) {
  if (typeid(context) != typeid(TransportContext)) {
    throw gloo::InvalidOperationException(
        "Collectives cannot run over your own subclass of transport::Context. Implement"
        " transport::Link instead, and make the device with CreateCustomDevice.");
  }
  return static_cast<TransportContext&>(context);
}

std::unique_ptr<gloo::transport::Pair>& TransportContext::getPair(int peer) {
  if (peer < 0 || peer >= size) {
    throwBadArgument(gloo::MakeString("rank ", rank, " has no pair ", peer,
                                      ": it must be from 0 to ", size - 1, "."));
  }
  const std::lock_guard guard(mutex_);
  pairs_.resize(size);
  if (!pairs_[peer]) {
    pairs_[peer] = makePair(*this, communicator_, peer);
  }
  return pairs_[peer];
}

void TransportContext::createAndConnectAllPairs(std::shared_ptr<gloo::IStore> store) {
  if (!store) {
    throwBadArgument("The store to connect through is null.");
  }
  communicator_->startUp().connect(*store, getTimeout(), runIdFor(runId, size));
  communicator_->postNotice();
}

std::unique_ptr<gloo::transport::UnboundBuffer> TransportContext::createUnboundBuffer(
    void* ptr, size_t bytes) {
  return makeUnboundBuffer(communicator_, getTimeout(), ptr, bytes);
}

std::unique_ptr<gloo::transport::RemoteKey> TransportContext::deserializeRemoteKey(
    const std::string& serialized) {
  const bool oneSided = communicator_->hasRma();
  return oneSided ? RegionKey::parse(serialized) : Context::deserializeRemoteKey(serialized);
}

void checkRankAndSize(int rank, int size) {
  if (size < 1) {
    throwBadArgument(gloo::MakeString("The size is ", size, ", but must be at least 1."));
  }
  if (size > kMostRanks) {
    throwBadArgument(
        gloo::MakeString("The size is ", size, ", but a context has at most ", kMostRanks,
                         " ranks. Check WORLD_SIZE, or wherever the size comes from."));
  }
  if (rank < 0 || rank >= size) {
    throwBadArgument(gloo::MakeString("The rank is ", rank, ", but with a size of ", size,
                                      " it must be from 0 to ", size - 1, "."));
  }
}

}  // namespace regloo
