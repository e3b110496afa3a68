#include "gloo/common/linux.h"

#include <fstream>
#include <mutex>
#include <utility>

#include "os/sysfs.h"

GLOO_NAMESPACE_BEGIN
namespace {

/// A lasting copy, one for each distinct ID.
const std::string& keep(std::string busId) {
  static std::mutex mutex;
  // Never destroyed, since a static destructor may make a device.
  static auto* const kept = new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  return *kept->insert(std::move(busId)).first;
}

}  // namespace

std::vector<std::string> pciDevices(PCIClassMatch match) {
  return regloo::Sysfs().pciDevices(match);
}

int pciDistance(const std::string& a, const std::string& b) {
  return regloo::Sysfs().pciDistance(a, b);
}

const std::set<std::string>& kernelModules() {
  static const std::set<std::string> modules = [] {
    std::set<std::string> names;
    std::ifstream list("/proc/modules");
    for (std::string line; std::getline(list, line);) {
      names.insert(line.substr(0, line.find(' ')));
    }
    return names;
  }();
  return modules;
}

const std::string& interfaceToBusID(const std::string& name) {
  return keep(regloo::Sysfs().busIdOf("net", name));
}

const std::string& infinibandToBusID(const std::string& name) {
  return keep(regloo::Sysfs().busIdOf("infiniband", name));
}

int getInterfaceSpeedByName(const std::string& name) {
  return regloo::Sysfs().interfaceSpeed(name);
}

GLOO_NAMESPACE_END
