#pragma once

#include <functional>
#include <span>

#include "transport/rdma/rail.h"

// Regions and moves of a link, which consist of a part on each of several rails.
namespace regloo::rdma {

/// Consecutive parts of some memory. Its key has each part's rail, size and key.
class StripedRegion final : public Region {
 public:
  using Admit = std::function<std::unique_ptr<Region>(size_t rail, char* data, size_t size)>;

  /// Deals a leading part of the memory out to the rails. Null if the first takes nothing.
  static std::unique_ptr<Region> over(std::span<const size_t> rails, char* data, size_t size,
                                      const Admit& admit);

  size_t size() const override { return size_; }
  std::string key() const override { return key_; }

 private:
  std::vector<std::unique_ptr<Region>> parts_;
  size_t size_ = 0;
  std::string key_;
};

/// Starts a move for each part of a StripedRegion that the order touches. It is null if `start`
/// gives null. Throws an IoException if the key is not of such a region, or does not cover it.
std::unique_ptr<Move> startStripedMove(
    const Move::Order& order,
    const std::function<std::unique_ptr<Move>(size_t rail, const Move::Order& part)>& start);

}  // namespace regloo::rdma
