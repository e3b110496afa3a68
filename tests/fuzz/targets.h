#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace regloo::fuzz {

using Inputs = std::vector<std::string>;

/// A parser, and whatever stands behind it, ready to be given any bytes.
struct Target {
  const char* name;
  /// Returns whether the input was accepted. A defect ends the process, or escapes as an exception.
  bool (*run)(std::string_view input);
  /// Inputs that it accepts, made by the real encoders.
  Inputs (*seeds)();
  /// Inputs that have shown a defect.
  Inputs (*regressions)() = [] { return Inputs(); };
};

extern const Target kHandshake, kFrames, kRecord, kFingerprint, kStoreRequest, kStoreReply,
    kTorchReply, kStoreUrl, kCandidates, kSlurmNodes, kGreeting, kRdmaLink, kJoinHandshake,
    kControl, kPacked;

inline constexpr std::array kTargets{&kHandshake,     &kFrames,     &kRecord,     &kFingerprint,
                                     &kStoreRequest,  &kStoreReply, &kTorchReply, &kStoreUrl,
                                     &kCandidates,    &kSlurmNodes, &kGreeting,   &kRdmaLink,
                                     &kJoinHandshake, &kControl,    &kPacked};

/// Aborts rather than throws, since the code under test catches exceptions.
inline void require(bool condition, const char* claim) {
  if (!condition) {
    std::fprintf(stderr, "It is not so that %s.\n", claim);
    std::abort();
  }
}

/// For the leading bytes of an input, which choose how the rest is delivered. Zero past the end.
inline uint8_t takeByte(std::string_view& input) {
  if (input.empty()) {
    return 0;
  }
  const uint8_t byte = input.front();
  input.remove_prefix(1);
  return byte;
}

}  // namespace regloo::fuzz
