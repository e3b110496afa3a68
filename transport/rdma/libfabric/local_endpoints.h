#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "transport/rdma/libfabric/endpoint.h"

namespace regloo::libfabric {

/// The shm provider reaches an endpoint of the same process through that endpoint's own mapping,
/// and crashes if it has been closed. So such an endpoint stays open until the rails that know its
/// address have gone too. With other providers this is a plain owner.
class LocalEndpoints {
 public:
  explicit LocalEndpoints(std::unique_ptr<Endpoint> own);
  LocalEndpoints(const LocalEndpoints&) = delete;
  LocalEndpoints& operator=(const LocalEndpoints&) = delete;
  ~LocalEndpoints();

  Endpoint& own() const { return *endpoints_.front(); }
  /// Comes before the address is inserted.
  void keepOpen(std::string_view address);

 private:
  bool shares_;
  std::vector<std::shared_ptr<Endpoint>> endpoints_;
};

}  // namespace regloo::libfabric
