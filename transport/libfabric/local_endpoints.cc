#include "transport/libfabric/local_endpoints.h"

#include <mutex>

namespace regloo::libfabric {
namespace {

// Endpoints close under the lock, so that none is found half closed.
struct House {
  std::mutex mutex;
  std::vector<std::weak_ptr<Endpoint>> endpoints;
};

// It is never destroyed, as a device may outlive static objects.
House& house() {
  static auto* const kHouse = new House;
  return *kHouse;
}

}  // namespace

LocalEndpoints::LocalEndpoints(std::unique_ptr<Endpoint> own)
    : shares_(own->card().provider() == "shm") {
  endpoints_.push_back(std::move(own));
  if (shares_) {
    const std::lock_guard guard(house().mutex);
    std::erase_if(house().endpoints, [](const auto& endpoint) { return endpoint.expired(); });
    house().endpoints.push_back(endpoints_.front());
  }
}

LocalEndpoints::~LocalEndpoints() {
  if (shares_) {
    const std::lock_guard guard(house().mutex);
    endpoints_.clear();
  }
}

void LocalEndpoints::keepOpen(std::string_view address) {
  if (shares_) {
    const std::lock_guard guard(house().mutex);
    for (const std::weak_ptr<Endpoint>& known : house().endpoints) {
      if (auto endpoint = known.lock(); endpoint && endpoint->address() == address) {
        endpoints_.push_back(std::move(endpoint));
      }
    }
  }
}

}  // namespace regloo::libfabric
