#pragma once

#include <cstdint>
#include <string_view>

namespace regloo {

/// A 64-bit hash that is the same in every process. It detects accidents, not attacks.
class Hash {
 public:
  Hash& add(uint64_t word) {
    value_ = (value_ ^ word) * 0x9e3779b97f4a7c15;
    value_ ^= value_ >> 29;
    return *this;
  }

  Hash& add(std::string_view text) {
    for (const char letter : text) {
      add(static_cast<unsigned char>(letter));
    }
    return *this;
  }

  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 1;
};

}  // namespace regloo
