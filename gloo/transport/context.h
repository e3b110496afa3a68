#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "gloo/common/error.h"
#include "gloo/common/store.h"
#include "gloo/transport/pair.h"
#include "gloo/transport/unbound_buffer.h"

GLOO_NAMESPACE_BEGIN
namespace transport {

/// One rank's pairs on one device. gloo::Context is built on it.
class GLOO_API Context {
 public:
  using slot_t = uint64_t;
  using rank_t = int;

  Context(int rank, int size) : rank(rank), size(size) {}
  virtual ~Context();

  virtual std::unique_ptr<Pair>& getPair(int rank) = 0;
  virtual std::unique_ptr<Pair>& createPair(int rank) = 0;
  /// Collective. The store is used only during the call, and only on the calling thread.
  virtual void createAndConnectAllPairs(std::shared_ptr<IStore> store) = 0;

  virtual std::unique_ptr<UnboundBuffer> createUnboundBuffer(void* ptr, size_t size) = 0;
  virtual std::unique_ptr<RemoteKey> deserializeRemoteKey(const std::string& serialized);

  virtual void setTimeout(std::chrono::milliseconds timeout) { timeout_ = timeout; }
  std::chrono::milliseconds getTimeout() const { return timeout_; }

  const int rank;
  const int size;

 protected:
  std::chrono::milliseconds timeout_ = regloo_api::defaultTimeout();
};

}  // namespace transport
GLOO_NAMESPACE_END
