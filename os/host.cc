#include "os/host.h"

#include <glob.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <fstream>
#include <sstream>
#include <string>

#include "common/hash.h"
#include "gloo/common/utils.h"
#include "os/cpu_quota.h"
#include "os/descriptor.h"

namespace regloo {
namespace {

bool mayLockAnyAmount() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0;
}

}  // namespace

uint64_t machineId() {
  std::string bootId;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> bootId;
  return Hash().add(bootId.empty() ? gloo::getHostname() : bootId).value();
}

uint64_t hostId() {
  struct stat network {};
  ::stat("/proc/thread-self/ns/net", &network);
  return Hash().add(machineId()).add(network.st_ino).value();
}

Cores usableCores() {
  const long online = ::sysconf(_SC_NPROCESSORS_ONLN);
  Cores cores{0, static_cast<uint16_t>(online), static_cast<uint16_t>(online)};
  if (const auto quota = tightestCpuQuota()) {
    cores.limit = static_cast<uint16_t>(std::min<double>(cores.limit, std::ceil(quota->cores)));
  }
  if (const std::vector<int> cpus = allowedCpus(); !cpus.empty()) {
    cores.first = cpus.front();
    cores.count = cpus.size();
  }
  return cores;
}

std::vector<int> allowedCpus() {
  std::vector<int> cpus;
  if (cpu_set_t mask; ::sched_getaffinity(0, sizeof mask, &mask) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
      if (CPU_ISSET(cpu, &mask)) {
        cpus.push_back(cpu);
      }
    }
  }
  return cpus;
}

std::optional<size_t> lockLimit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (const rlimit raised{limit.rlim_max, limit.rlim_max};
      limit.rlim_cur < limit.rlim_max && ::setrlimit(RLIMIT_MEMLOCK, &raised) == 0) {
    limit = raised;
  }
  if (limit.rlim_cur == RLIM_INFINITY || mayLockAnyAmount()) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

bool appendsCanCollide(const std::string& directory) {
  constexpr std::array<uint32_t, 5> kRacy{NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, 0xFF534D42 /* CIFS */,
                                          0xFE534D42 /* SMB 2 */, 0x65735546 /* FUSE */};
  struct statfs system {};
  return ::statfs(directory.c_str(), &system) == 0 &&
         std::ranges::count(kRacy, static_cast<uint32_t>(system.f_type)) > 0;
}

bool hasOneGpu() {
  static std::atomic<int> gpus = -1;  // No lock, as a fork could leave it held.
  if (gpus < 0) {
    glob_t found{};
    const bool any = ::glob("/dev/nvidia[0-9]*", GLOB_NOSORT, nullptr, &found) == 0;
    gpus = any ? static_cast<int>(found.gl_pathc) : 0;
    ::globfree(&found);
  }
  return gpus == 1;
}

std::chrono::milliseconds processAge() {
  constexpr int kFieldsBeforeStart = 19;  // After the name, which may hold any character.
  std::string line = contentsOf("/proc/self/stat");
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  for (int field = 0; field < kFieldsBeforeStart; field++) {
    fields >> line;
  }
  int64_t startTicks = 0;
  fields >> startTicks;
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::milliseconds(now.tv_sec * 1000 + now.tv_nsec / 1000000 -
                                   startTicks * 1000 / ::sysconf(_SC_CLK_TCK));
}

uint64_t commandLineId() {
  Hash hash;
  std::ifstream words("/proc/self/cmdline");
  for (std::string word; std::getline(words, word, '\0');) {
    hash.add(word).add(word.size());
  }
  return hash.value();
}

std::string contentsOf(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  return contents.str();
}

uint64_t randomId() {
  uint64_t id = 0;
  // A sandbox may refuse the call and still show the device.
  if (::getrandom(&id, sizeof id, 0) != sizeof id &&
      !std::ifstream("/dev/urandom").read(reinterpret_cast<char*>(&id), sizeof id)) {
    throwSystemError("Neither getrandom nor /dev/urandom gives random bytes");
  }
  return id;
}

}  // namespace regloo
