#pragma once

#include <cstdint>
#include <string>

#include "algorithms/plan.h"

namespace regloo {

/// What ranks must agree on about a call, in the 64 bits that travel with its data. Nearly every
/// call fits whole, so that an error can quote another rank's call without asking it. The counts
/// of the rest are hashed.
class Fingerprint {
 public:
  Fingerprint() = default;
  explicit Fingerprint(uint64_t bits) : bits_(bits) {}
  /// `usualSegments`: the plan has as many as it would without `segmentBytes`.
  Fingerprint(const gloo::Call& call, const Plan& plan, int size, bool usualSegments);

  uint64_t bits() const { return bits_; }
  /// A custom operator matches any that also combines just two operands at a time.
  bool agreesWith(Fingerprint other) const;
  /// Whether that is all that sets the calls apart, their operators aside.
  bool differsInAlgorithm(Fingerprint other) const;
  /// Whether no rank can finish the call before all have entered it.
  bool synchronises() const;

  /// "reduce of 1024 float32 with root rank 2", and whatever else sets it apart from `other`.
  std::string describe(int size, Fingerprint other) const;

 private:
  uint64_t bits_ = 0;
};

}  // namespace regloo
