#include "doctor/machine.h"

#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "common/settings.h"
#include "os/host.h"

namespace regloo::doctor {

Machine Machine::real() {
  Machine machine;
  machine.transport = readWord(kTransportSetting).value_or("auto");
  if (readWord(kPyTorchTransportSetting) == "tcp_tls") {
    machine.transport = "tls";
  } else if (machine.transport == "ibverbs") {
    machine.chosen = ibverbsNics();
  } else if (machine.transport == "libfabric") {
    machine.chosen = libfabricNics({});
  } else if (machine.transport == "auto") {
    machine.chosen = bestNics();
  }
  return machine;
}

std::string Machine::read(const std::string& path) const {
  const std::string text = contentsOf(root + path);
  return text.substr(0, text.find_last_not_of('\n') + 1);
}

std::vector<std::string> Machine::match(const std::string& pattern) const {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, ::globfree);
  ::glob((root + pattern).c_str(), GLOB_BRACE, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  for (std::string& path : paths) {
    path.erase(0, root.size());
  }
  return paths;
}

std::vector<Nic> Machine::nics() const {
  const auto isActive = [this](const std::string& state) { return read(state) == "4: ACTIVE"; };
  std::vector<Nic> nics;
  for (const std::string& path : match("/sys/class/infiniband/*")) {
    nics.push_back({fileName(path), fileName(realPath(root + path + "/device/driver")),
                    std::ranges::any_of(match(path + "/ports/*/state"), isActive)});
  }
  return nics;
}

// Many Ethernet NICs can do RDMA too, and nobody meant to use one that is not plugged in.
Status Machine::withoutNics() const {
  if (!chosen) {
    return Status::Note;
  }
  const bool meant = transport != "auto" || std::ranges::any_of(nics(), &Nic::active);
  return meant ? Status::Problem : Status::Warning;
}

std::string fileName(const std::string& path) {
  return path.substr(path.rfind('/') + 1);
}

std::string realPath(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(::realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : "";
}

}  // namespace regloo::doctor
