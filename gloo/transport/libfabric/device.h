#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gloo/transport/device.h"

GLOO_NAMESPACE_BEGIN
namespace transport {
namespace libfabric {

struct attr {
  std::string provider{};            ///< In any letter case; or FI_PROVIDER, or the best there is.
  std::vector<std::string> cards{};  ///< The domains to use as rails; or REGLOO_CARDS.
};

/// A device that uses libfabric alone, as for EFA. Throws InvalidOperationException if the library,
/// the provider or a NIC is missing.
GLOO_API std::shared_ptr<Device> CreateDevice(const attr& src = attr());

}  // namespace libfabric
}  // namespace transport
GLOO_NAMESPACE_END
