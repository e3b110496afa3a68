#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace regloo {

/// A control group's limit on processor time.
struct CpuQuota {
  double cores;
  uint64_t group;  ///< The same for all processes of a machine that share this limit.
};

/// The tightest quota on this process's control group and those above it, in cgroup v1 or v2.
/// `root` comes before /proc and /sys.
std::optional<CpuQuota> tightestCpuQuota(const std::string& root = "");

}  // namespace regloo
