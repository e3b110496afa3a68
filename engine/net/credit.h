#pragma once

#include <cstddef>
#include <utility>

#include "engine/base/budget.h"
#include "engine/wire/frame.h"
#include "gloo/common/error.h"

namespace regloo {

/// What each end of a connection may send unasked. A frame costs its length and kFrameCost.
class Credit {
 public:
  explicit Credit(Budget& budget) : budget_(budget), offered_(budget.take()) {}
  Credit(const Credit&) = delete;
  Credit& operator=(const Credit&) = delete;
  ~Credit() { budget_.giveBack(offered_); }

  // Ours.

  size_t available() const { return available_; }
  void gain(size_t cost) { available_ += cost; }
  void spend(size_t cost) { available_ -= cost; }

  // The peer's.

  /// What our handshake gives it.
  size_t offered() const { return offered_; }
  /// For a frame that has arrived, and may be held.
  void charge(size_t length) {
    used_ += length + kFrameCost;
    if (used_ > offered_) {
      throw gloo::IoException("it sent more than its credit allows");
    }
  }
  /// For data that is no longer held.
  void repay(size_t cost) { owed_ += cost; }
  /// Both at once.
  void passThrough(size_t length) {
    used_ += length + kFrameCost;
    owed_ += length + kFrameCost;
  }
  /// What it can have back, in the header of any frame.
  size_t owed() const { return owed_; }
  bool isWorthAFrame() const { return owed_ > offered_ / 2; }
  void noteReturned() { used_ -= std::exchange(owed_, 0); }

 private:
  Budget& budget_;
  size_t available_ = 0;
  size_t offered_;
  size_t used_ = 0;  // Of that, what the peer has not had back.
  size_t owed_ = 0;
};

}  // namespace regloo
