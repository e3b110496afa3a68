#include "tools/quantity.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <stdexcept>

namespace regloo::tools {

namespace {

using Units = std::map<std::string, double>;

// A whole number of base units, from 0 to `limit`.
std::optional<size_t> parseQuantity(const std::string& text, const Units& units, double limit) {
  const char* end = text.data() + text.size();
  double number = 0;
  const auto [suffix, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  std::string name(suffix, end);
  std::transform(name.begin(), name.end(), name.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  const auto unit = units.find(name);
  if (error != std::errc() || unit == units.end()) {
    return std::nullopt;
  }
  constexpr double kDecimalError = 1e-6;
  const double value = number * unit->second;
  if (value >= 0 && value <= limit && std::abs(value - std::round(value)) < kDecimalError) {
    return std::llround(value);
  }
  return std::nullopt;
}

}  // namespace

size_t parseSize(const std::string& text) {
  constexpr double kStep = 1024;
  Units units{{"", 1}, {"b", 1}};
  double scale = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    scale *= kStep;
    units.insert({{prefix, scale}, {prefix + "b", scale}, {prefix + "ib", scale}});
  }
  if (const auto bytes = parseQuantity(text, units, scale * kStep)) {
    return *bytes;
  }
  throw std::invalid_argument("'" + text +
                              "' is not a size. Give a whole number of bytes up to 1024T, such as "
                              "1048576, 1M or 1MiB; K, M, G and T are powers of 1024");
}

std::chrono::milliseconds parseDuration(const std::string& text) {
  constexpr double kHour = 3.6e6;
  Units units{{"ms", 1}, {"msec", 1}, {"s", 1e3}, {"m", 6e4}, {"h", kHour}};
  for (const auto& [word, length] : Units{{"sec", 1e3},
                                          {"second", 1e3},
                                          {"min", 6e4},
                                          {"minute", 6e4},
                                          {"hr", kHour},
                                          {"hour", kHour}}) {
    units.insert({{word, length}, {word + "s", length}});
  }
  for (const auto& [name, length] : Units(units)) {
    units.emplace(" " + name, length);
  }
  if (const auto count = parseQuantity(text == "0" ? "0s" : text, units, 500 * kHour)) {
    return std::chrono::milliseconds(*count);
  }
  throw std::invalid_argument("'" + text +
                              "' is not a duration. Give a number and one of ms, s, m and h, such "
                              "as 500ms or 2s, in whole milliseconds up to 500h");
}

std::chrono::milliseconds parseSeconds(const std::string& text) {
  const bool bare = !text.empty() && text.find_first_not_of("0123456789.") == std::string::npos;
  return parseDuration(bare ? text + "s" : text);
}

}  // namespace regloo::tools
