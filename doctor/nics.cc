// What holds for RDMA NICs under either transport.

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "common/errors.h"
#include "doctor/checks.h"
#include "os/descriptor.h"

namespace regloo::doctor {
namespace {

constexpr const char* kPassDevices =
    "In a container, start it with `--device /dev/infiniband`, or ask the cluster for its RDMA "
    "devices";

struct Obstacle {
  std::string what;
  std::string remedy;
};

std::optional<Obstacle> obstacleTo(const Nic& nic, const Machine& machine) {
  const auto entries = machine.match("/sys/class/infiniband_verbs/uverbs*");
  const auto entry = std::ranges::find(
      entries, nic.name, [&](const std::string& path) { return machine.read(path + "/ibdev"); });
  if (entry == entries.end()) {
    return {{"the kernel does not offer it to programs", "Run `modprobe ib_uverbs` on the host"}};
  }
  // A container's rules may forbid opening a device whose mode allows it.
  const std::string device = "/dev/infiniband/" + fileName(*entry);
  if (const int fd = ::open((machine.root + device).c_str(), O_RDWR | O_CLOEXEC); fd >= 0) {
    const Descriptor owner(fd, "open");
    return std::nullopt;
  }
  const int error = errno;
  return {{device + " cannot be opened: " + errnoText(error),
           error == EACCES ? "Let this user read and write it, as rdma-core's udev rules do"
                           : kPassDevices}};
}

void listNics(const std::vector<Nic>& nics, const Machine& machine, Area& area) {
  const bool hidden = machine.match("/dev/infiniband").empty();
  if (hidden) {
    area.add("/dev/infiniband", machine.withoutNics(), "missing, although /sys shows NICs",
             MakeString(kPassDevices, ". On a host, run `modprobe ib_uverbs`"));
  }
  // A container is often given only some of its host's NICs.
  const bool anyOpens =
      std::ranges::any_of(nics, [&](const Nic& nic) { return !obstacleTo(nic, machine); });
  for (const Nic& nic : nics) {
    const std::string firmware = machine.read("/sys/class/infiniband/" + nic.name + "/fw_ver");
    const std::string value =
        MakeString(nic.driver.empty() ? "in software" : "driver " + nic.driver,
                   firmware.empty() ? "" : ", firmware " + firmware);
    if (hidden) {
      area.add(nic.name, Status::Note, value);
    } else if (const auto obstacle = obstacleTo(nic, machine)) {
      area.add(nic.name, anyOpens ? Status::Note : machine.withoutNics(),
               value + "; " + obstacle->what, obstacle->remedy);
    } else {
      area.add(nic.name, Status::Ok, value);
    }
  }
}

void checkForkSafety(const std::vector<Nic>& nics, const Machine& machine, Area& area) {
  if (machine.forkIsSafe()) {
    return area.add("fork", Status::Ok, "safe");
  }
  area.add("fork", machine.chosen ? Status::Warning : Status::Note, "unsafe with registered memory",
           MakeString("If the program forks, as data loaders do, set ",
                      std::ranges::any_of(nics, &Nic::isEfa) ? "FI_EFA" : "RDMAV",
                      "_FORK_SAFE=1, or use Linux 5.13 with rdma-core 35 or later"));
}

void openNics(const Nics& chosen, Area& area) {
  std::vector<std::string> rails;
  for (const auto& rail : chosen.open(tcp::chooseAddress({}))) {
    rails.push_back(
        MakeString(rail->name(), " (packets of ", rail->pool().packetBytes(), " bytes)"));
  }
  area.add("set-up", Status::Ok,
           MakeString(chosen.transport, " starts on ", rails.size(),
                      rails.size() == 1 ? " NIC" : " NICs"),
           "", MakeString(rails, ", "));
}

}  // namespace

void checkNics(const Machine& machine, Area& area) {
  const std::vector<Nic> nics = machine.nics();
  if (nics.empty()) {
    area.add("RDMA NICs", Status::Note, "none");
    area.add("fork", Status::Ok, "safe, as no memory is registered");
  } else {
    listNics(nics, machine, area);
    area.attempt("fork", Status::Note, "unknown", [&] { checkForkSafety(nics, machine, area); });
  }
  if (machine.chosen) {
    const std::string failed = machine.chosen->transport + " cannot start" +
                               (machine.transport == "auto" ? ", so TCP takes its place" : "");
    area.attempt("set-up", machine.withoutNics(), failed.c_str(),
                 [&] { openNics(*machine.chosen, area); });
  }
}

}  // namespace regloo::doctor
