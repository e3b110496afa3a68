#pragma once

#include <map>
#include <span>

#include "transport/rdma/ibverbs/nic.h"
#include "transport/rdma/rail.h"

// Registrations of the user's memory. Each ends with its use, or with its Pinnable: none is kept in
// case an address recurs.
namespace regloo::ibverbs {

using rdma::Move;
using rdma::Region;

/// What a region's key holds.
struct Key {
  uint64_t address;
  uint64_t size;
  uint64_t remoteKey;

  /// Throws an IoException unless the order has a key, and stays within it.
  static Key of(const Move::Order& order);
};

/// A leading part of some memory, registered within the process's budget.
struct Registration {
  /// Takes less than `size`, or nothing, if the budget or the NIC allow no more.
  Registration(const Nic& nic, char* data, size_t size, int access);
  Registration() = default;

  rdma::PinnedShare share;
  Owned<ibv_mr> region;
};

/// That of a whole buffer, made on first use. Null if it is too large to be pinned at once.
const ibv_mr* registrationOf(const Nic& nic, rdma::Pinnable& memory);

/// The memory of this process that peers can reach.
class Regions {
 public:
  explicit Regions(const Nic& nic) : nic_(nic) {}

  std::unique_ptr<Region> admit(char* data, size_t size);
  std::unique_ptr<Region> lend(rdma::Pinnable& memory, char* data, size_t size);
  /// It is the user's to ask for, and so outside the budget. Throws if the NIC refuses.
  std::unique_ptr<Region> expose(char* data, size_t size);
  std::unique_ptr<Move> moveWithin(const Move::Order& order) const;

 private:
  class Registered;

  const Nic& nic_;
  std::map<uint64_t, std::span<char>> open_;  // By remote key.
};

}  // namespace regloo::ibverbs
