#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/sysfs.h"

namespace regloo::rdma {

/// Where a rank runs within its host.
struct Locality {
  size_t rank = 0;                ///< Among the host's ranks.
  size_t ranks = 1;               ///< Not above `rank` if it is unknown.
  std::string gpu{};              ///< A PCI bus ID, if it has chosen one.
  std::optional<int> numaNode{};  ///< If it is bound to one.
};

/// One thread cannot keep more busy.
constexpr size_t kMostRailsUnasked = 4;

/// The indices of the NICs that are nearest to a rank, shared out so that the host's ranks cover
/// them all. `names` are those of sysfs, and there must be one.
std::vector<size_t> chooseNearestNics(const std::vector<std::string>& names,
                                      const Locality& locality, const Sysfs& sysfs = Sysfs());

}  // namespace regloo::rdma
