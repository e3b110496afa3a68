#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <typeinfo>
#include <vector>

namespace regloo::test {

using Bytes = std::vector<char>;

/// Expects exactly this type, as start-up retries one kind of IoException. Returns the message.
template <typename Exception>
std::string expectError(const std::function<void()>& action, const std::string& text) {
  try {
    action();
  } catch (const std::exception& error) {
    std::string message = error.what();
    EXPECT_TRUE(typeid(error) == typeid(Exception)) << typeid(error).name() << ": " << message;
    EXPECT_NE(message.find(text), std::string::npos) << message;
    return message;
  }
  ADD_FAILURE() << "Nothing was thrown, but this was expected: " << text;
  return "";
}

}  // namespace regloo::test
