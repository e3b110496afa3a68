#pragma once

#include <memory>

#include "gloo/transport/device.h"
#include "gloo/transport/tcp/attr.h"
#include "gloo/transport/tcp/device.h"

GLOO_NAMESPACE_BEGIN
namespace transport {
namespace uv {

struct attr : tcp::attr {
  attr() = default;
  attr(const char* ptr) : tcp::attr(ptr) {}  // NOLINT(google-explicit-constructor): as in Gloo
};

using Device = tcp::Device;

/// Gives the TCP device.
GLOO_API std::shared_ptr<::gloo::transport::Device> CreateDevice(struct attr src);

}  // namespace uv
}  // namespace transport
GLOO_NAMESPACE_END
