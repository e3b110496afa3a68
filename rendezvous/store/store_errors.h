#pragma once

#include <chrono>
#include <string>
#include <vector>

// The failures that every store reports in the same words. `store` names the one that failed, as
// in "the file store at /shared/job".

namespace regloo {

/// Throws gloo::EnforceNotMet.
[[noreturn]] void throwKeyAlreadySet(const std::string& store, const std::string& key);

/// Throws gloo::IoException.
[[noreturn]] void throwKeysMissing(const std::string& store, const std::vector<std::string>& keys,
                                   std::chrono::milliseconds timeout);

}  // namespace regloo
