#pragma once

#include <memory>
#include <vector>

#include "gloo/common/logging.h"
#include "gloo/transport/address.h"
#include "gloo/transport/buffer.h"
#include "gloo/transport/remote_key.h"
#include "gloo/transport/unbound_buffer.h"

GLOO_NAMESPACE_BEGIN
namespace transport {

/// A context's connection to one other rank.
class GLOO_API Pair {
 public:
  virtual ~Pair();

  /// For wiring by hand: pass these bytes to the other rank's `connect`.
  virtual const Address& address() const = 0;
  virtual void connect(const std::vector<char>& bytes) = 0;
  virtual void close() = 0;
  virtual bool isConnected() = 0;

  /// Changes nothing, since a waiting thread always does its own I/O. Cannot be turned off.
  virtual void setSync(bool enable, bool busyPoll) = 0;

  virtual std::unique_ptr<Buffer> createSendBuffer(int slot, void* ptr, size_t size) = 0;
  /// A slot has one receive buffer at a time. Data sent before it existed is delivered to it.
  virtual std::unique_ptr<Buffer> createRecvBuffer(int slot, void* ptr, size_t size) = 0;

  /// As the buffer's own methods, with this pair's rank. Here 0 means no bytes.
  virtual void send(UnboundBuffer* buf, uint64_t tag, size_t offset = 0, size_t nbytes = 0) = 0;
  virtual void recv(UnboundBuffer* buf, uint64_t tag, size_t offset = 0, size_t nbytes = 0) = 0;
  virtual void put(UnboundBuffer* buf, const RemoteKey& key, uint64_t slot, size_t offset,
                   size_t roffset, size_t nbytes);
  virtual void get(UnboundBuffer* buf, const RemoteKey& key, uint64_t slot, size_t offset,
                   size_t roffset, size_t nbytes);

  /// The number of lower ranks on this process's host.
  void setLocalRank(int localRank) { localRank_ = localRank; }
  int getLocalRank() const { return localRank_; }

 protected:
  int localRank_ = 0;
};

}  // namespace transport
GLOO_NAMESPACE_END
