#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace regloo {

/// The same for all processes under one running kernel, and so sharing its cores.
uint64_t machineId();

/// The same for all threads of one machine that are also in one network namespace.
uint64_t hostId();

/// The cores that the calling thread may use.
struct Cores {
  uint16_t first;  ///< The lowest in its affinity mask.
  uint16_t count;  ///< How many are in that mask.
  uint16_t limit;  ///< The most that its whole control group can keep busy.
};
Cores usableCores();
/// Their numbers. Empty if the machine has too many to tell.
std::vector<int> allowedCpus();

/// The kernel's limit on locked memory, after raising the soft limit to the hard one. Nothing if
/// there is none, or CAP_IPC_LOCK lifts it.
std::optional<size_t> lockLimit();

/// Whether appends to a file in `directory` can collide with those of other hosts, as each finds
/// the end of the file for itself.
bool appendsCanCollide(const std::string& directory);

/// Whether the machine shows exactly one NVIDIA GPU. It does not load the driver.
bool hasOneGpu();

/// How long this process has been running.
std::chrono::milliseconds processAge();

/// A hash of this process's command line.
uint64_t commandLineId();

/// All of a file, such as one in /proc. Empty if it cannot be read.
std::string contentsOf(const std::string& path);

/// 64 bits from the kernel's generator.
uint64_t randomId();

}  // namespace regloo
