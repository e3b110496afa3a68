#pragma once

#include <chrono>
#include <stdexcept>
#include <string>

#include "gloo/common/abi.h"
#include "gloo/common/string.h"

#define GLOO_ERROR_MSG(...) ::gloo::MakeString("[", __FILE__, ":", __LINE__, "] ", __VA_ARGS__)
#define GLOO_THROW(...) throw ::gloo::Exception(GLOO_ERROR_MSG(__VA_ARGS__))
#define GLOO_THROW_INVALID_OPERATION_EXCEPTION(...) \
  throw ::gloo::InvalidOperationException(GLOO_ERROR_MSG(__VA_ARGS__))
#define GLOO_THROW_IO_EXCEPTION(...) throw ::gloo::IoException(GLOO_ERROR_MSG(__VA_ARGS__))

GLOO_NAMESPACE_BEGIN

/// As a timeout: wait for ever.
constexpr std::chrono::milliseconds kNoTimeout = std::chrono::milliseconds::zero();

/// The timeout of whatever the program gives none: REGLOO_TIMEOUT, or else 30 s.
GLOO_API std::chrono::milliseconds defaultTimeout();

struct GLOO_API Exception : std::runtime_error {
  explicit Exception(const std::string& msg) : std::runtime_error(msg) {}
};

/// The object does not support the operation, or not in its present state.
struct GLOO_API InvalidOperationException : Exception {
  explicit InvalidOperationException(const std::string& msg) : Exception(msg) {}
};

/// A timeout, a lost peer, or ranks that disagree.
struct GLOO_API IoException : Exception {
  explicit IoException(const std::string& msg) : Exception(msg) {}
};

/// A store's server cannot be reached at present. Start-up tries again until its timeout.
struct GLOO_API StoreUnreachable : IoException {
  explicit StoreUnreachable(const std::string& msg) : IoException(msg) {}
};

GLOO_NAMESPACE_END
