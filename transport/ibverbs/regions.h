#pragma once

#include <map>
#include <span>

#include "transport/fabric/rail.h"
#include "transport/ibverbs/card.h"

// Registrations of the user's memory. Each ends with its use: none is kept in case it recurs.
namespace regloo::ibverbs {

using fabric::Move;
using fabric::Region;

/// What a region's key holds.
struct Key {
  uint64_t address;
  uint64_t size;
  uint64_t remoteKey;

  /// Throws an IoException unless the order has a key, and stays within it.
  static Key of(const Move::Order& order);
};

/// A leading part of some memory, registered within the process's budget.
struct Loan {
  /// Takes less than `size`, or nothing, if the budget or the card allow no more.
  Loan(const Card& card, char* data, size_t size, int access);
  Loan() = default;

  fabric::Allowance allowance;
  Owned<ibv_mr> region;
};

/// The memory of this process that peers can reach.
class Regions {
 public:
  explicit Regions(const Card& card) : card_(card) {}

  std::unique_ptr<Region> admit(char* data, size_t size);
  /// It is the user's to ask for, and so outside the budget. Throws if the card refuses.
  std::unique_ptr<Region> expose(char* data, size_t size);
  std::unique_ptr<Move> moveWithin(const Move::Order& order) const;

 private:
  class Registered;

  const Card& card_;
  std::map<uint64_t, std::span<char>> open_;  // By remote key.
};

}  // namespace regloo::ibverbs
