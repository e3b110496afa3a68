#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace regloo::tools {

// The parsers throw `std::invalid_argument`, saying what is allowed.

/// "1M", "1m", "1MB", "1MiB" and "1048576" are all the same size.
size_t parseSize(const std::string& text);

/// A number and its unit: "500ms", "1.5s", "2m".
std::chrono::milliseconds parseDuration(const std::string& text);

/// The same, but a bare number is in seconds.
std::chrono::milliseconds parseSeconds(const std::string& text);

}  // namespace regloo::tools
