#pragma once

#include <string>

namespace regloo {

/// Throws gloo::EnforceNotMet with `message` as its whole text. The fault is the caller's, so a
/// file and line of ours would only mislead.
[[noreturn]] void throwBadArgument(const std::string& message);

/// The system's description of an errno value. Unlike strerror, it is thread-safe.
std::string errnoText(int error);

}  // namespace regloo
