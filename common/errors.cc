#include "common/errors.h"

#include <system_error>

#include "gloo/common/logging.h"

namespace regloo {

void throwBadArgument(const std::string& message) {
  throw gloo::EnforceNotMet(message);
}

std::string errnoText(int error) {
  return std::generic_category().message(error);
}

}  // namespace regloo
