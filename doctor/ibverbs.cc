#include <algorithm>

#include "doctor/checks.h"

namespace regloo::doctor {
namespace {

using ibverbs::Port;

constexpr size_t kMostGidsShown = 4;

std::string describeGids(const Port& port) {
  std::vector<std::string> shown;
  for (size_t index = 0; index < std::min(port.gids.size(), kMostGidsShown); index++) {
    shown.push_back(port.gids[index].describe());
  }
  if (port.gids.size() > kMostGidsShown) {
    shown.push_back(MakeString("and ", port.gids.size() - kMostGidsShown, " more"));
  }
  return (port.roce ? "" : MakeString("LID ", port.lid, ", ")) + MakeString(shown, ", ");
}

void reportUsable(const Port& port, const Machine& machine, Area& area) {
  const std::string rate =
      machine.read(MakeString("/sys/class/infiniband/", port.nic, "/ports/", port.number, "/rate"));
  const std::string value = MakeString(port.roce ? "RoCE" : "InfiniBand", ", MTU ", port.mtuBytes,
                                       rate.empty() ? "" : ", " + rate);
  if (port.gids.front().isRoutable()) {
    return area.add(port.name(), Status::Ok, value, "", describeGids(port));
  }
  area.add(port.name(), std::min(Status::Warning, machine.without("ibverbs")),
           value + ", no routable GID",
           "It reaches only its own Ethernet segment. Give its network interface an IP address, "
           "which adds a RoCE v2 GID",
           describeGids(port));
}

void listPorts(const Machine& machine, Area& area) {
  const std::vector<Port> ports = machine.surveyPorts();
  const std::vector<Nic> nics = machine.nics();
  const bool anyUsable =
      std::ranges::any_of(ports, [](const Port& port) { return port.problem.empty(); });
  const Status ifUnusable = anyUsable ? Status::Note : machine.without("ibverbs");
  area.add("library", Status::Ok, "loaded");

  for (const Port& port : ports) {
    const auto nic = std::ranges::find(nics, port.nic, &Nic::name);
    if (port.problem.empty()) {
      reportUsable(port, machine, area);
    } else if (nic != nics.end() && nic->isEfa()) {
      area.add(port.name(), Status::Note, "EFA, which only libfabric can use");
    } else {
      area.add(port.name(), ifUnusable, "unusable", port.problem);
    }
  }
  // The library leaves out, in silence, a NIC that it has no device file or no plug-in for.
  for (const Nic& nic : nics) {
    if (std::ranges::count(ports, nic.name, &Port::nic) == 0) {
      area.add(nic.name, ifUnusable, "not seen by libibverbs",
               "If the NIC has its device file, install its plug-in (ibverbs-providers on Debian)");
    }
  }
}

}  // namespace

void checkIbverbs(const Machine& machine, Area& area) {
  area.attempt("library", machine.without("ibverbs"), "absent", [&] { listPorts(machine, area); });
}

}  // namespace regloo::doctor
