#pragma once

#include <algorithm>
#include <cstddef>

namespace regloo {

/// Bytes that others may make us hold. Each taker gets a share of what is left, so that a few get
/// plenty, and very many add only the floor each.
class Budget {
 public:
  Budget(size_t total, size_t divisor, size_t floor)
      : total_(total), divisor_(divisor), floor_(floor) {}

  size_t take() {
    const size_t share = std::max(floor_, (total_ - std::min(total_, taken_)) / divisor_);
    taken_ += share;
    return share;
  }
  void giveBack(size_t share) { taken_ -= share; }

 private:
  size_t total_;
  size_t divisor_;
  size_t floor_;
  size_t taken_ = 0;
};

}  // namespace regloo
