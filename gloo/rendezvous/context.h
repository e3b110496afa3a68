#pragma once

#include <memory>

#include "gloo/context.h"
#include "gloo/rendezvous/store.h"
#include "gloo/transport/device.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

/// A context whose ranks meet through a store.
class GLOO_API Context : public ::gloo::Context {
 public:
  Context(int rank, int size, int base = 2);
  ~Context() override;

  /// Lets jobs with different ids share a store at once. Without one, REGLOO_RUN_ID or the
  /// launcher's job serves. Reruns need none.
  void setRunId(const std::string& id) { runId_ = id; }

  /// Says that all ranks of this context are members of another. If that is on one host, then no
  /// port is opened to the network while they meet.
  void setParent(const ::gloo::Context& parent);

  /// Collective, and bounded by the context's timeout. The store is used only during the call.
  void connectFullMesh(std::shared_ptr<Store> store, std::shared_ptr<transport::Device>& dev);
  void connectFullMesh(Store& store, std::shared_ptr<transport::Device>& dev);

 private:
  friend struct detail::ContextAccess;

  std::string runId_;
  bool oneHost_ = false;
};

/// Makes further contexts of the same ranks, with no store.
class GLOO_API ContextFactory {
 public:
  static constexpr size_t kMaxAddressSize = transport::Address::kMaxByteSize;

  explicit ContextFactory(std::shared_ptr<::gloo::Context> backingContext);

  /// Collective. The result has the backing context's timeout, and is independent of it.
  std::shared_ptr<::gloo::Context> makeContext(std::shared_ptr<transport::Device>& dev);

 private:
  std::shared_ptr<::gloo::Context> backingContext_;
};

}  // namespace rendezvous
GLOO_NAMESPACE_END
