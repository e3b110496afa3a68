#pragma once

#include <memory>
#include <string>

#include "gloo/transport/device.h"
#include "gloo/transport/tcp/attr.h"

namespace regloo {

/// The built-in device. `transport` is "auto", "shm", "tcp" or "tls". The settings decide what it
/// and `where` leave empty.
std::shared_ptr<gloo::transport::Device> makeDevice(const gloo::transport::tcp::attr& where,
                                                    const std::string& transport);

}  // namespace regloo
