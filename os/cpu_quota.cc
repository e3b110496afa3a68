#include "os/cpu_quota.h"

#include <sys/stat.h>

#include <fstream>
#include <string>

namespace regloo {
namespace {

// No limit reads as "max" in v2 and as -1 in v1.
std::optional<CpuQuota> quotaOf(const std::string& group) {
  long quota = 0;
  long period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  struct stat status {};
  if (quota <= 0 || period <= 0 || ::stat(group.c_str(), &status) != 0) {
    return std::nullopt;
  }
  return CpuQuota{static_cast<double>(quota) / static_cast<double>(period), status.st_ino};
}

}  // namespace

std::optional<CpuQuota> tightestCpuQuota(const std::string& root) {
  std::optional<CpuQuota> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, name; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, name);) {
    const bool isV2 = controllers.empty();
    if (!isV2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // The walk ends at the mount's root, which in a container is the container's own group.
    const std::string mount = root + (isV2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (;; name.resize(name.rfind('/'))) {
      const auto quota = quotaOf(mount + name);
      if (quota && (!tightest || quota->cores <= tightest->cores)) {
        tightest = quota;
      }
      if (name.find('/') == std::string::npos) {
        break;
      }
    }
  }
  return tightest;
}

}  // namespace regloo
