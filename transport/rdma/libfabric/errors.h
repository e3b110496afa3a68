#pragma once

#include <cerrno>
#include <string>
#include <string_view>

#include "gloo/common/error.h"

namespace regloo::libfabric {

// A provider does not say how much it wanted for its own pools, but it pins whole pages.
constexpr size_t kLeastPinnedBytes = 4096;

/// What a call returned, or what a queue reported.
struct Status {
  int code = 0;     ///< Positive, such as FI_EINVAL.
  int efaCode = 0;  ///< `prov_errno`, if the provider is efa.
  std::string providerText{};

  /// "fi_av_open failed with FI_EINVAL (-22, Invalid argument)", and the likely cause.
  std::string explain(std::string_view action, size_t neededBytes = kLeastPinnedBytes) const;
  /// Throws that as an IoException.
  [[noreturn]] void raise(const char* action) const;
  /// Whether the trouble is in this process or its NIC, and so concerns every peer.
  bool isLocal() const;
  /// Whether it is known to concern one peer alone.
  bool isRemote() const;
};

/// What is raised for FI_ENOMEM.
class NoMemory : public gloo::IoException {
 public:
  NoMemory(const Status& status, const char* action)
      : IoException(status.explain(action)), action_(action) {}

  /// The same error, from a caller who knows how much the provider wanted.
  gloo::IoException needing(size_t bytes) const {
    return gloo::IoException(Status{ENOMEM}.explain(action_, bytes));
  }

 private:
  const char* action_;
};

/// Throws an IoException if `result` is an error.
void check(ssize_t result, const char* call);
/// For a feature that can be done without. Tells whether it is there, and logs why not.
bool optional(ssize_t result, const char* call);

inline constexpr const char* kSecurityGroupAdvice =
    "EFA needs both hosts in one subnet, and a security group with rules that allow all traffic to "
    "and from that group itself";

}  // namespace regloo::libfabric
