#pragma once

#include <memory>
#include <string>

#include "gloo/transport/device.h"
#include "gloo/transport/tcp/attr.h"

namespace regloo {

/// The built-in device. `transport` is "auto", "shm" or "tcp"; if empty, REGLOO_TRANSPORT decides.
std::shared_ptr<gloo::transport::Device> makeDevice(const gloo::transport::tcp::attr& where,
                                                    const std::string& transport);

}  // namespace regloo
