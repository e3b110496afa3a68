#pragma once

#include <sys/types.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "gloo/transport/device.h"
#include "gloo/transport/link.h"
#include "tests/support/sanitizer.h"

// What joins the ranks of a test.
namespace regloo::test {

enum class Wiring {
  Shm,
  Tcp,
  Choppy,     ///< See choppy_transport.h. It is slow: keep messages under a megabyte.
  OneDevice,  ///< All ranks share a device, so they must be threads.
  // The fabrics. Those that need a NIC are run by scripts/rdma-vm, which is slow too.
  Ibverbs,
  LibfabricVerbs,
  LibfabricTcp,
  LibfabricShm,
};

std::string toString(Wiring wiring);

constexpr bool isFabric(Wiring wiring) {
  return wiring >= Wiring::Ibverbs;
}

constexpr bool needsNic(Wiring wiring) {
  return wiring == Wiring::Ibverbs || wiring == Wiring::LibfabricVerbs;
}

/// Whether a test should keep to small messages.
constexpr bool isSlow(Wiring wiring) {
  return wiring == Wiring::Choppy || needsNic(wiring);
}

/// Whether a test should thin out its sweeps, which another wiring or build runs in full.
constexpr bool isBrief(Wiring wiring) {
  return isFabric(wiring) || (kSanitized && wiring != Wiring::Shm);
}

/// The values to try on a wiring.
inline std::vector<int> sweep(Wiring wiring, std::initializer_list<int> all,
                              std::initializer_list<int> few) {
  return isBrief(wiring) ? few : all;
}

constexpr int repeats(Wiring wiring, int usually) {
  return isBrief(wiring) ? std::max(2, usually / 10) : usually;
}

/// What this machine lacks for the wiring, or nothing.
std::string whatIsMissingFor(Wiring wiring);

/// A device on the loopback interface. For `OneDevice`, share the result.
std::shared_ptr<gloo::transport::Device> makeDevice(Wiring wiring, unsigned seed = 1);

enum class RailCount : uint8_t { One, All };
/// The transport of such a device, for a fabric. Each further rail is slow to set up.
std::unique_ptr<gloo::transport::Transport> makeRdmaTransport(Wiring wiring,
                                                              RailCount rails = RailCount::All);

/// Removes the files that libfabric's shm provider leaves when a process ends abruptly.
void removeLeftoversOf(pid_t process);

#define REGLOO_SKIP_WITHOUT(wiring)                                                           \
  if (const std::string missing = ::regloo::test::whatIsMissingFor(wiring); !missing.empty()) \
  GTEST_SKIP() << missing

}  // namespace regloo::test
