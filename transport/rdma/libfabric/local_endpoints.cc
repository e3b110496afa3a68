#include "transport/rdma/libfabric/local_endpoints.h"

#include <mutex>

namespace regloo::libfabric {
namespace {

// Endpoints close under the lock, so that none is found half closed.
struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Endpoint>> endpoints;
};

// It is never destroyed, as a device may outlive static objects.
Registry& registry() {
  static auto* const kRegistry = new Registry;
  return *kRegistry;
}

}  // namespace

LocalEndpoints::LocalEndpoints(std::unique_ptr<Endpoint> own)
    : shares_(own->nic().provider() == "shm") {
  endpoints_.push_back(std::move(own));
  if (shares_) {
    const std::lock_guard guard(registry().mutex);
    std::erase_if(registry().endpoints, [](const auto& endpoint) { return endpoint.expired(); });
    registry().endpoints.push_back(endpoints_.front());
  }
}

LocalEndpoints::~LocalEndpoints() {
  if (shares_) {
    const std::lock_guard guard(registry().mutex);
    endpoints_.clear();
  }
}

void LocalEndpoints::keepOpen(std::string_view address) {
  if (shares_) {
    const std::lock_guard guard(registry().mutex);
    for (const std::weak_ptr<Endpoint>& known : registry().endpoints) {
      if (auto endpoint = known.lock(); endpoint && endpoint->address() == address) {
        endpoints_.push_back(std::move(endpoint));
      }
    }
  }
}

}  // namespace regloo::libfabric
