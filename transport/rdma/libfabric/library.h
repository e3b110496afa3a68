#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <memory>
#include <string>
#include <vector>

namespace regloo::libfabric {

/// The few functions that libfabric exports; the rest are reached through its objects. Their
/// structures only ever grow, so any release will do while it allocates them itself.
struct Library {
  decltype(&::fi_getinfo) getinfo = nullptr;
  decltype(&::fi_dupinfo) dupinfo = nullptr;
  decltype(&::fi_freeinfo) freeinfo = nullptr;
  decltype(&::fi_fabric) fabric = nullptr;
  decltype(&::fi_strerror) strerror = nullptr;

  uint32_t loadedVersion = 0;
  uint32_t interfaceVersion = 0;  ///< To ask for.
  std::string path;
};

constexpr uint32_t kBuiltVersion = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
/// Earlier releases serve EFA badly, and asking for an earlier interface turns off its RDMA on the
/// older NICs. The structures that are used here have not changed since older headers.
constexpr uint32_t kEfaInterface = FI_VERSION(1, 18);

/// Loads it on first use, or throws InvalidOperationException. Tests replace its functions.
Library& library();

/// What to load: a copy that the process has or that LD_LIBRARY_PATH names, else one from these
/// folders, else the system's. NCCL's plug-in for EFA binds to that copy too, and needs AWS's.
std::string chooseFile(const std::vector<std::string>& preferredFolders);

/// As in "1.17".
std::string versionText(uint32_t version);

struct FreeInfo {
  void operator()(fi_info* info) const { library().freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

/// A copy of one entry, or an empty one for null.
Info copyOf(const fi_info* info);

}  // namespace regloo::libfabric
