#pragma once

#include <sys/socket.h>

#include <memory>

#include "gloo/common/system_headers.h"
#include "gloo/transport/device.h"
#include "gloo/transport/tcp/attr.h"

GLOO_NAMESPACE_BEGIN
namespace transport {
namespace tcp {

/// A device that uses TCP between hosts and shared memory within one. Throws EnforceNotMet if
/// there is no address to listen on.
GLOO_API std::shared_ptr<::gloo::transport::Device> CreateDevice(const struct attr& src);

/// The same device: connections always open on first use.
GLOO_API std::shared_ptr<::gloo::transport::Device> CreateLazyDevice(const struct attr& src);

/// Fills in the likeliest of the addresses that CreateDevice would listen on.
GLOO_API struct attr CreateDeviceAttr(const struct attr& src);

/// What CreateDevice returns.
class GLOO_API Device : public detail::NamedDevice {
 public:
  explicit Device(const struct attr& src);

 protected:
  explicit Device(std::shared_ptr<transport::Device> device) : NamedDevice(std::move(device)) {}
};

}  // namespace tcp
}  // namespace transport
GLOO_NAMESPACE_END
