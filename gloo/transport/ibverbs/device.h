#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gloo/config.h"
#include "gloo/transport/device.h"

GLOO_NAMESPACE_BEGIN
namespace transport {
namespace ibverbs {

struct attr {
  std::string name;  ///< Of the NIC. Empty means REGLOO_CARDS, or the nearest that are active.
  int port;          ///< Counted from 1. With 0, the first that is active.
  int index;         ///< Of the GID. With 0, REGLOO_GID_INDEX or the best that there is.
};

/// A device that uses InfiniBand or RoCE alone. Throws InvalidOperationException if the library or
/// an active port is missing.
GLOO_API std::shared_ptr<::gloo::transport::Device> CreateDevice(const struct attr& src);

/// What CreateDevice returns.
class GLOO_API Device : public detail::NamedDevice {
 public:
  explicit Device(const struct attr& src);
};

/// Sorted. Empty if there is no NIC, or no library.
GLOO_API std::vector<std::string> getDeviceNames();

}  // namespace ibverbs
}  // namespace transport
GLOO_NAMESPACE_END
