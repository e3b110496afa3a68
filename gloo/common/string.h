#pragma once

#include <initializer_list>
#include <sstream>
#include <string>
#include <vector>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

/// Streams its arguments into one string.
template <typename... Args>
std::string MakeString(const Args&... args) {
  std::ostringstream out;
  static_cast<void>(std::initializer_list<int>{(static_cast<void>(out << args), 0)...});
  return out.str();
}

/// Joins the items with a delimiter.
template <typename T>
std::string MakeString(const std::vector<T>& items, const std::string& delim = " ") {
  std::ostringstream out;
  for (size_t i = 0; i < items.size(); i++) {
    out << (i == 0 ? "" : delim) << items[i];
  }
  return out.str();
}

// Without this, a literal delimiter would select the variadic form.
template <typename T>
std::string MakeString(const std::vector<T>& items, const char* delim) {
  return MakeString(items, std::string(delim));
}

GLOO_NAMESPACE_END
