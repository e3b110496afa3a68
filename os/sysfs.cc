#include "os/sysfs.h"

#include <algorithm>
#include <fstream>
#include <iterator>

#include "common/errors.h"
#include "common/text.h"

namespace regloo {

namespace fs = std::filesystem;

namespace {

constexpr const char* kPciDevices = "bus/pci/devices";

}  // namespace

std::vector<std::string> Sysfs::pciDevices(gloo::PCIClassMatch match) const {
  std::vector<std::string> busIds;
  std::error_code noPciBus;
  for (const auto& device : fs::directory_iterator(root_ / kPciDevices, noPciBus)) {
    int classCode = 0;
    if (std::ifstream(device.path() / "class") >> std::hex >> classCode &&
        (classCode & match.mask) == match.value) {
      busIds.push_back(device.path().filename());
    }
  }
  std::sort(busIds.begin(), busIds.end());
  return busIds;
}

int Sysfs::pciDistance(const std::string& a, const std::string& b) const {
  const fs::path from = placeInPciTree(a);
  const fs::path to = placeInPciTree(b);
  const auto [up, down] = std::mismatch(from.begin(), from.end(), to.begin(), to.end());
  return static_cast<int>(std::distance(up, from.end()) + std::distance(down, to.end()));
}

bool Sysfs::sharePciRoot(const std::string& a, const std::string& b) const {
  const auto rootOf = [&](const std::string& busId) {
    fs::path place = placeInPciTree(busId);
    while (place.has_relative_path() && !place.filename().string().starts_with("pci")) {
      place = place.parent_path();
    }
    return place;
  };
  return rootOf(a) == rootOf(b);
}

std::optional<int> Sysfs::numaNodeOf(const std::string& busId) const {
  int node = -1;
  const bool read = !!(std::ifstream(root_ / kPciDevices / lowerCase(busId) / "numa_node") >> node);
  return read && node >= 0 ? std::optional(node) : std::nullopt;
}

std::optional<int> Sysfs::numaNodeOfCpus(const std::vector<int>& cpus) const {
  std::error_code absent;
  for (const auto& node : fs::directory_iterator(root_ / "bus/node/devices", absent)) {
    const auto holds = [&](int cpu) {
      return fs::exists(node.path() / ("cpu" + std::to_string(cpu)), absent);
    };
    if (!cpus.empty() && std::ranges::all_of(cpus, holds)) {
      return std::stoi(node.path().filename().string().substr(std::string_view("node").size()));
    }
  }
  return std::nullopt;
}

std::string Sysfs::busIdOf(const std::string& deviceClass, const std::string& name) const {
  // The PCI device need not be the parent: virtio and USB put devices of their own in between.
  std::error_code absent;
  for (fs::path path = fs::canonical(root_ / "class" / deviceClass / name, absent);
       path.has_relative_path(); path = path.parent_path()) {
    if (fs::exists(root_ / kPciDevices / path.filename(), absent)) {
      return path.filename();
    }
  }
  return "";
}

int Sysfs::interfaceSpeed(const std::string& name) const {
  int speed = 0;
  std::ifstream(root_ / "class/net" / name / "speed") >> speed;
  return speed > 0 ? speed : -1;
}

double Sysfs::rdmaPortRate(const std::string& nic, int port) const {
  double rate = 0;
  std::ifstream(root_ / "class/infiniband" / nic / "ports" / std::to_string(port) / "rate") >> rate;
  return rate;
}

bool Sysfs::hasDevicesOf(const std::string& deviceClass) const {
  std::error_code absent;
  return !fs::is_empty(root_ / "class" / deviceClass, absent) && !absent;
}

bool Sysfs::hasRdmaNicOf(const std::string& driver) const {
  std::error_code absent;
  return std::ranges::any_of(
      fs::directory_iterator(root_ / "class/infiniband", absent), [&](const auto& nic) {
        return fs::read_symlink(nic.path() / "device/driver", absent).filename() == driver;
      });
}

bool Sysfs::hasModule(const std::string& name) const {
  std::error_code absent;
  return fs::exists(root_ / "module" / name, absent);
}

fs::path Sysfs::placeInPciTree(const std::string& given) const {
  const std::string busId = lowerCase(given);  // CUDA spells it in capitals.
  std::error_code error;
  fs::path place = fs::canonical(root_ / kPciDevices / busId, error);
  if (error || place.filename() != busId) {
    throwBadArgument("There is no PCI device \"" + busId + "\". The bus IDs are listed in " +
                     (root_ / kPciDevices).string() + ".");
  }
  return place;
}

}  // namespace regloo
