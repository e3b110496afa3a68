#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "gloo/collectives.h"
#include "gloo/common/error.h"
#include "gloo/common/logging.h"
#include "gloo/common/store.h"
#include "gloo/common/string.h"
#include "gloo/common/system_headers.h"
#include "gloo/stats.h"
#include "gloo/transport/context.h"
#include "gloo/transport/device.h"

GLOO_NAMESPACE_BEGIN

namespace detail {
struct ContextAccess;
}

/// One rank's membership of a group. Make one with gloo::connect(), or with rendezvous::Context.
/// Destroying it fails the work that is still in flight.
class GLOO_API Context : public regloo_api::Collectives {
 public:
  Context(int rank, int size, int base = 2);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  virtual ~Context();

  const int rank;
  const int size;
  int base;  ///< The radix of the bcube algorithm.

  /// How long later calls may go without progress. kNoTimeout waits for ever.
  void setTimeout(std::chrono::milliseconds timeout);
  std::chrono::milliseconds getTimeout() const { return timeout_; }

  /// Local, but waits up to 2 s for sends that nobody waited for, and until what finished calls
  /// have sent has reached its host. Pending and later calls throw, as do other ranks' that need
  /// this one.
  void closeConnections();

  /// Collective. Ranks of one colour form a group, ordered by key and then by rank; a negative
  /// colour gives null. It needs no store, and shares this context's connections.
  std::shared_ptr<Context> split(int color, int key);

  /// Fails the context at once, on this rank and on all others: pending and later calls throw an
  /// IoException that has `reason`. Any thread may call it. Other contexts are left alone.
  void abort(const std::string& reason = std::string());

  /// Collective among the ranks that are still there, usually after a failure. Aborts this context
  /// and returns one of the survivors alone, in their old order. All get the same membership.
  /// After a timeout it may be called again.
  std::shared_ptr<Context> shrink();
  /// Collective. Waits for so many processes to call gloo::join(), and returns a context in which
  /// they follow the present ranks. From then on, only that one can grow or shrink.
  std::shared_ptr<Context> grow(int newcomers);
  /// The same for those that are waiting. If there are none, it costs one small allreduce, and
  /// returns this context, with `parentRanks` that mark nobody as new.
  std::shared_ptr<Context> grow();
  /// For the result of `split`, `shrink`, `grow` or gloo::join(): the rank that each member had in
  /// the context it came from, or -1 for a newcomer. Otherwise empty.
  const std::vector<int>& parentRanks() const { return parentRanks_; }

  /// The transport that reaches a rank, such as "shm" or "tcp". Connects if need be.
  std::string linkTo(int rank);
  /// Calls, bytes and waiting time so far. Any thread may ask.
  regloo_api::Stats stats() const;

  // For algorithms written over pairs and buffers.

  std::shared_ptr<transport::Device>& getDevice();
  std::unique_ptr<transport::Pair>& getPair(int i);
  std::unique_ptr<transport::UnboundBuffer> createUnboundBuffer(void* ptr, size_t size);
  std::unique_ptr<transport::RemoteKey> deserializeRemoteKey(const std::string& serialized);
  /// Reserves slots from a local counter, so ranks agree if they ask in the same order.
  int nextSlot(int numToSkip = 1);

 protected:
  std::shared_ptr<transport::Device> device_;
  std::shared_ptr<transport::Context> transportContext_;
  std::atomic<int> slot_{0};
  std::chrono::milliseconds timeout_ = regloo_api::defaultTimeout();

 private:
  friend struct detail::ContextAccess;
  std::vector<int> parentRanks_;
  std::weak_ptr<Context> self_;                        // Set in those that can grow.
  mutable std::shared_ptr<transport::Context> alone_;  // Of a single rank that has not connected.
};

GLOO_NAMESPACE_END
