#pragma once

#include <cstdint>
#include <iostream>  // Gloo's clients count on it.
#include <stdexcept>
#include <string>

#include "gloo/common/abi.h"
#include "gloo/half.h"

GLOO_NAMESPACE_BEGIN

constexpr uint8_t kGatherSlotPrefix = 1;
constexpr uint8_t kAllgatherSlotPrefix = 2;
constexpr uint8_t kReduceSlotPrefix = 3;
constexpr uint8_t kAllreduceSlotPrefix = 4;
constexpr uint8_t kScatterSlotPrefix = 5;
constexpr uint8_t kBroadcastSlotPrefix = 6;
constexpr uint8_t kBarrierSlotPrefix = 7;
constexpr uint8_t kAlltoallSlotPrefix = 8;

/// A number that matches a send with a receive: a prefix for the kind of operation in bits 56-63,
/// the caller's tag in bits 24-55, and an offset for the operation's own use in bits 0-7.
class Slot {
 public:
  static Slot build(uint8_t prefix, uint32_t tag) {
    return Slot((uint64_t{prefix} << 56) | (uint64_t{tag} << 24));
  }

  operator uint64_t() const { return value_; }

  /// Throws `std::runtime_error` if the offset would pass 255.
  Slot operator+(uint8_t amount) const {
    const uint64_t offset = (value_ & 0xff) + amount;
    if (offset > 0xff) {
      throw std::runtime_error("Slot overflow: offset " + std::to_string(offset) +
                               " is past the limit of 255; use another tag for more slots");
    }
    return Slot(value_ + amount);
  }

 private:
  explicit Slot(uint64_t value) : value_(value) {}

  uint64_t value_;
};

GLOO_NAMESPACE_END
