#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gloo/transport/device.h"
#include "gloo/transport/tcp/attr.h"

namespace regloo {

struct JobShape {
  int size;
  bool oneHost;         ///< As its launcher vouches.
  std::string store{};  ///< Its URL, if the code gives one.
};

/// It has no transports, and so serves only a group of one rank.
std::shared_ptr<gloo::transport::Device> makeIsolatedDevice();

/// The built-in device. The settings decide what `transport` and `where` leave empty. Only
/// gloo::connect() gives `job`: its device tries RDMA NICs unasked.
std::shared_ptr<gloo::transport::Device> makeDevice(const gloo::transport::tcp::attr& where,
                                                    const std::string& transport,
                                                    const std::optional<JobShape>& job = {});

}  // namespace regloo
