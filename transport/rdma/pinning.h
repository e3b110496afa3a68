#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

// How much memory this process may pin for its NICs.
namespace regloo::rdma {

/// A part of the process's budget, REGLOO_PINNED_MIB.
class PinnedShare {
 public:
  PinnedShare() = default;
  /// Takes up to `wanted` of what is left, but `least` in any case.
  explicit PinnedShare(size_t wanted, size_t least = 0);
  /// For a whole buffer of the user's, or nothing. Unless the budget has been set, only the limit
  /// on locked memory bounds these.
  static PinnedShare forBuffer(size_t bytes);
  PinnedShare(PinnedShare&& other) noexcept { *this = std::move(other); }
  PinnedShare& operator=(PinnedShare&& other) noexcept;
  ~PinnedShare();

  size_t bytes() const { return bytes_; }
  static size_t left();
  /// As much of that as keeps within half the limit on locked memory. Drivers pin their queues
  /// under the same limit, and need one for each new peer.
  static size_t spare();

 private:
  size_t bytes_ = 0;
  bool inBudget_ = true;
  uint32_t generation_ = 0;  // A forked child starts with a whole budget.
};

/// The likely reason, and the remedy, for a failure to pin this much.
std::string explainPinFailure(size_t bytes);

}  // namespace regloo::rdma
