#pragma once

#include <climits>
#include <cstdint>
#include <exception>
#include <functional>
#include <iostream>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "gloo/common/abi.h"
#include "gloo/common/error.h"
#include "gloo/common/string.h"

/// Writes one line to stderr, whatever the log level. `level` is a LogLevel or a label.
#define GLOO_LOG_MSG(level, ...) ::gloo::detail::writeLog(level, ::gloo::MakeString(__VA_ARGS__))

/// These evaluate their arguments only if the log level lets the line through.
#define GLOO_ERROR(...) GLOO_DETAIL_LOG(::gloo::LogLevel::ERROR, __VA_ARGS__)
#define GLOO_WARN(...) GLOO_DETAIL_LOG(::gloo::LogLevel::WARN, __VA_ARGS__)
#define GLOO_INFO(...) GLOO_DETAIL_LOG(::gloo::LogLevel::INFO, __VA_ARGS__)
#define GLOO_DEBUG(...) GLOO_DETAIL_LOG(::gloo::LogLevel::DEBUG, __VA_ARGS__)

/// Throws EnforceNotMet unless the condition holds, in release builds too. Further arguments are
/// streamed into the message, and evaluated only on failure.
#define GLOO_ENFORCE(condition, ...)                                \
  do {                                                              \
    if (!(condition)) {                                             \
      throw ::gloo::EnforceNotMet(__FILE__, __LINE__, #condition,   \
                                  ::gloo::MakeString(__VA_ARGS__)); \
    }                                                               \
  } while (false)

/// Like GLOO_ENFORCE, but the message also shows both operands. Each is evaluated once.
#define GLOO_ENFORCE_EQ(x, y, ...) GLOO_DETAIL_COMPARE(Equals, x, y, #x " == " #y, __VA_ARGS__)
#define GLOO_ENFORCE_NE(x, y, ...) GLOO_DETAIL_COMPARE(NotEquals, x, y, #x " != " #y, __VA_ARGS__)
#define GLOO_ENFORCE_LE(x, y, ...) GLOO_DETAIL_COMPARE(LessEquals, x, y, #x " <= " #y, __VA_ARGS__)
#define GLOO_ENFORCE_LT(x, y, ...) GLOO_DETAIL_COMPARE(Less, x, y, #x " < " #y, __VA_ARGS__)
#define GLOO_ENFORCE_GE(x, y, ...) \
  GLOO_DETAIL_COMPARE(GreaterEquals, x, y, #x " >= " #y, __VA_ARGS__)
#define GLOO_ENFORCE_GT(x, y, ...) GLOO_DETAIL_COMPARE(Greater, x, y, #x " > " #y, __VA_ARGS__)

/// `check` yields an EnforceFailMessage, as `Equals(a, b)` does.
#define GLOO_ENFORCE_THAT(check, ...)                \
  do {                                               \
    using namespace ::gloo::enforce_detail;          \
    GLOO_DETAIL_ENFORCE(check, #check, __VA_ARGS__); \
  } while (false)

#define GLOO_DETAIL_LOG(level, ...)      \
  do {                                   \
    if (::gloo::logLevel() >= (level)) { \
      GLOO_LOG_MSG(level, __VA_ARGS__);  \
    }                                    \
  } while (false)

#define GLOO_DETAIL_COMPARE(name, x, y, text, ...) \
  GLOO_DETAIL_ENFORCE(::gloo::enforce_detail::name((x), (y)), text, __VA_ARGS__)

#define GLOO_DETAIL_ENFORCE(check, text, ...)                                             \
  do {                                                                                    \
    const ::gloo::enforce_detail::EnforceFailMessage& glooOutcome = (check);              \
    if (glooOutcome.bad()) {                                                              \
      throw ::gloo::EnforceNotMet(__FILE__, __LINE__, text,                               \
                                  glooOutcome.describe(::gloo::MakeString(__VA_ARGS__))); \
    }                                                                                     \
  } while (false)

GLOO_NAMESPACE_BEGIN

enum class LogLevel : std::int8_t { ERROR = 0, WARN = 1, INFO = 2, DEBUG = 3, UNSET = -1 };

/// From GLOO_LOG_LEVEL, read once: DEBUG, INFO or WARN (the default). Anything else means ERROR.
GLOO_API LogLevel logLevel();

/// A bad argument or a broken precondition. As in Gloo, it is not a gloo::Exception.
class GLOO_API EnforceNotMet : public std::exception {
 public:
  /// The text is `[enforce fail at FILE:LINE] CONDITION. MSG`.
  EnforceNotMet(const char* file, int line, const char* condition, const std::string& msg);

  /// The text is `msg` alone.
  explicit EnforceNotMet(const std::string& msg);

  std::string msg() const { return text_; }
  const std::vector<std::string>& msg_stack() const { return stack_; }
  const char* what() const noexcept override;

 private:
  std::string text_;
  std::vector<std::string> stack_;
};

namespace detail {
GLOO_API void writeLog(const std::string& label, const std::string& message);
GLOO_API void writeLog(LogLevel level, const std::string& message);
}  // namespace detail

namespace enforce_detail {

struct EnforceOK {};

/// The outcome of a check: made from EnforceOK if it passed, else from what was wrong.
class EnforceFailMessage {
 public:
  EnforceFailMessage(EnforceOK /*passed*/) {}
  EnforceFailMessage(std::string reason) : reason_(std::move(reason)), bad_(true) {}

  bool bad() const { return bad_; }
  std::string describe(const std::string& extra) const {
    return extra.empty() ? reason_ : reason_ + ". " + extra;
  }

 private:
  std::string reason_;
  bool bad_ = false;
};

template <typename X, typename Y>
EnforceFailMessage outcome(bool passed, const X& x, const Y& y) {
  if (passed) {
    return EnforceOK();
  }
  return MakeString(x, " vs ", y);
}

// In here the compiler no longer sees that the 3 in `Equals(v.size(), 3)` is positive.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-compare"

template <typename X, typename Y>
EnforceFailMessage Equals(const X& x, const Y& y) {
  return outcome(x == y, x, y);
}

template <typename X, typename Y>
EnforceFailMessage NotEquals(const X& x, const Y& y) {
  return outcome(x != y, x, y);
}

template <typename X, typename Y>
EnforceFailMessage Greater(const X& x, const Y& y) {
  return outcome(x > y, x, y);
}

template <typename X, typename Y>
EnforceFailMessage GreaterEquals(const X& x, const Y& y) {
  return outcome(x >= y, x, y);
}

template <typename X, typename Y>
EnforceFailMessage Less(const X& x, const Y& y) {
  return outcome(x < y, x, y);
}

template <typename X, typename Y>
EnforceFailMessage LessEquals(const X& x, const Y& y) {
  return outcome(x <= y, x, y);
}

#pragma GCC diagnostic pop

}  // namespace enforce_detail

GLOO_NAMESPACE_END
