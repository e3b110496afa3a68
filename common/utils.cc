#include "gloo/common/utils.h"

#include <sys/utsname.h>

#include <cstdlib>
#include <string_view>

GLOO_NAMESPACE_BEGIN

namespace {

bool isEnabled(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && (std::string_view(value) == "1" || std::string_view(value) == "True");
}

}  // namespace

std::string getHostname() {
  utsname system{};
  ::uname(&system);  // Fails only on a bad pointer.
  return system.nodename;
}

bool useRankAsSeqNumber() {
  return isEnabled("GLOO_ENABLE_RANK_AS_SEQUENCE_NUMBER");
}

bool isStoreExtendedApiEnabled() {
  return isEnabled("GLOO_ENABLE_STORE_V2_API");
}

bool disableConnectionRetries() {
  return isEnabled("GLOO_DISABLE_CONNECTION_RETRIES");
}

GLOO_NAMESPACE_END
