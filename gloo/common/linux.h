#pragma once

#include <set>
#include <string>
#include <vector>

#include "gloo/common/abi.h"

// What Linux tells of the hardware. A bus ID has the form `0000:3b:00.0`.

GLOO_NAMESPACE_BEGIN

/// Matches a device whose class code, with `mask` applied, is `value`.
struct PCIClassMatch {
  int value;
  int mask;
};

/// The bus IDs of the matching devices, sorted.
GLOO_API std::vector<std::string> pciDevices(PCIClassMatch match);

/// The number of hops between two devices in the PCI tree. An unknown ID is an EnforceNotMet.
GLOO_API int pciDistance(const std::string& a, const std::string& b);

/// The modules that were loaded at the first call.
GLOO_API const std::set<std::string>& kernelModules();

/// The bus ID behind a network interface or an RDMA device. Empty if there is none, as for `lo`.
/// The reference stays valid until the process ends.
GLOO_API const std::string& interfaceToBusID(const std::string& name);
GLOO_API const std::string& infinibandToBusID(const std::string& name);

/// In Mb/s, or -1 if it is not known.
GLOO_API int getInterfaceSpeedByName(const std::string& name);

GLOO_NAMESPACE_END
