#pragma once

#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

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

struct GLOO_API Exception : std::runtime_error {
  explicit Exception(const std::string& msg) : std::runtime_error(msg) {}
};

/// The object does not support the operation, or not in its present state.
struct GLOO_API InvalidOperationException : Exception {
  explicit InvalidOperationException(const std::string& msg) : Exception(msg) {}
};

namespace regloo_api {

/// The timeout of whatever the program gives none: REGLOO_TIMEOUT, or else 30 s.
GLOO_API std::chrono::milliseconds defaultTimeout();

/// Why a call failed. All ranks report that of the first failure, not of its consequences.
enum class ErrorCode : unsigned char {
  Other,       ///< Such as a GPU's error, a lack of memory, or a context that this rank has closed.
  Timeout,     ///< The culprits are late or do not answer.
  RankLost,    ///< The culprit has ended, or has closed its context.
  Mismatch,    ///< The culprits disagree on a call.
  Aborted,     ///< The culprit has called `abort` or `shrink`.
  LinkBroken,  ///< The connection to the culprit has failed, but it may be running.
};

}  // namespace regloo_api

/// A timeout, a lost peer, or ranks that disagree.
struct GLOO_API IoException : Exception {
  explicit IoException(const std::string& msg)
      : IoException(msg, regloo_api::ErrorCode::Other, {}) {}
  IoException(const std::string& msg, regloo_api::ErrorCode code, std::vector<int> ranks)
      : Exception(msg), code_(code), ranks_(std::make_shared<std::vector<int>>(std::move(ranks))) {}
  IoException(const IoException&) = default;
  IoException& operator=(const IoException&) = default;

  regloo_api::ErrorCode code() const noexcept { return code_; }
  /// The culprits in ascending order, at most 256. Empty if none is known.
  const std::vector<int>& ranks() const noexcept { return *ranks_; }

 private:
  regloo_api::ErrorCode code_;
  std::shared_ptr<const std::vector<int>> ranks_;  // Copying an exception must not throw.
};

/// A store's server cannot be reached at present. Start-up tries again until its timeout.
struct GLOO_API StoreUnreachable : IoException {
  explicit StoreUnreachable(const std::string& msg) : IoException(msg) {}
};

GLOO_NAMESPACE_END
