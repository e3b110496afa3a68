#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gloo/common/linux.h"

namespace regloo {

/// What the kernel says of devices, as gloo/common/linux.h asks it, over any tree that is laid out
/// like /sys.
class Sysfs {
 public:
  explicit Sysfs(std::filesystem::path root = "/sys") : root_(std::move(root)) {}

  std::vector<std::string> pciDevices(gloo::PCIClassMatch match) const;
  int pciDistance(const std::string& a, const std::string& b) const;
  /// Whether traffic between the two stays below one host bridge.
  bool sharePciRoot(const std::string& a, const std::string& b) const;
  std::optional<int> numaNodeOf(const std::string& busId) const;
  /// Nothing unless they are all in one.
  std::optional<int> numaNodeOfCpus(const std::vector<int>& cpus) const;

  /// `deviceClass` is a folder of /sys/class, such as "net".
  std::string busIdOf(const std::string& deviceClass, const std::string& name) const;
  int interfaceSpeed(const std::string& name) const;
  /// In Gbit/s, or 0.
  double rdmaPortRate(const std::string& nic, int port) const;
  bool hasDevicesOf(const std::string& deviceClass) const;
  bool hasRdmaNics() const { return hasDevicesOf("infiniband"); }
  bool hasRdmaNicOf(const std::string& driver) const;
  bool hasModule(const std::string& name) const;

 private:
  std::filesystem::path placeInPciTree(const std::string& given) const;

  std::filesystem::path root_;
};

}  // namespace regloo
