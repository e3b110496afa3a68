#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "engine/communicator.h"
#include "gloo/rendezvous/context.h"

namespace regloo {

/// The transport::Context of every device. Its pairs are made when they are first asked for.
class TransportContext final : public gloo::transport::Context {
 public:
  explicit TransportContext(std::shared_ptr<Communicator> communicator);

  Communicator& communicator() const { return *communicator_; }
  /// Throws unless the context comes from one of this library's devices.
  static TransportContext& from(gloo::transport::Context& context);

  void setTimeout(std::chrono::milliseconds timeout) override;
  std::unique_ptr<gloo::transport::Pair>& getPair(int peer) override;
  std::unique_ptr<gloo::transport::Pair>& createPair(int peer) override { return getPair(peer); }
  void createAndConnectAllPairs(std::shared_ptr<gloo::IStore> store) override;
  std::unique_ptr<gloo::transport::UnboundBuffer> createUnboundBuffer(void* ptr,
                                                                      size_t bytes) override;
  std::unique_ptr<gloo::transport::RemoteKey> deserializeRemoteKey(
      const std::string& serialized) override;

  std::string runId;  ///< As the user gave it.

 private:
  std::shared_ptr<Communicator> communicator_;  // Shared with the buffers, which may outlive us.
  std::mutex mutex_;
  std::vector<std::unique_ptr<gloo::transport::Pair>> pairs_;
};

/// Throws EnforceNotMet unless 0 <= rank < size.
void checkRankAndSize(int rank, int size);

}  // namespace regloo

GLOO_NAMESPACE_BEGIN

/// Lets the definitions behind the API into a Context.
struct detail::ContextAccess {
  /// Throws EnforceNotMet before the context is connected.
  static transport::Context& transport(const Context& context);
  static regloo::Communicator& communicator(const Context& context) {
    return regloo::TransportContext::from(transport(context)).communicator();
  }
  static void assumeOneHost(rendezvous::Context& context) { context.oneHost_ = true; }
  /// A new context like `parent`, over a connected transport context.
  static std::shared_ptr<Context> derive(const Context& parent,
                                         std::shared_ptr<transport::Device> device,
                                         std::shared_ptr<transport::Context> transport);
  /// The same for the result of a split or a shrink, which may be null.
  static std::shared_ptr<Context> subgroup(const Context& parent,
                                           std::unique_ptr<regloo::Communicator> child);
  static std::shared_ptr<Context> grow(Context& context, std::optional<int> wanted);
  static void allowGrowing(const std::shared_ptr<Context>& context, regloo::JobStore job);
  static std::shared_ptr<Context> join(std::shared_ptr<transport::Device> device,
                                       regloo::JobStore job, std::chrono::milliseconds timeout);
};

GLOO_NAMESPACE_END
