#include <algorithm>
#include <map>

#include "doctor/checks.h"
#include "os/net/interfaces.h"
#include "os/sysfs.h"
#include "transport/tcp/transport.h"

namespace regloo::doctor {
namespace {

// A host of containers has an interface for each, with nothing but a link-local address.
void listInterfaces(const Machine& machine, Area& area) {
  std::map<std::string, std::vector<std::string>> addresses;
  for (const auto& found : interfaceAddresses()) {
    if (!found.address.isLinkLocal()) {
      addresses[found.interface].push_back(found.address.host());
    }
  }
  for (const auto& [name, hosts] : addresses) {
    const std::string mtu = machine.read("/sys/class/net/" + name + "/mtu");
    const int speed = Sysfs(machine.root + "/sys").interfaceSpeed(name);
    area.add("interface " + name, Status::Ok,
             MakeString("up", mtu.empty() ? "" : ", MTU " + mtu,
                        speed > 0 ? MakeString(", ", speed, " Mb/s") : ""),
             "", MakeString(hosts, ", "));
  }
}

void checkPlacement(Area& area) {
  const tcp::Placement placement = tcp::chooseAddress({});
  if (placement.ports.first != 0) {
    // All of the ports may be taken.
    tcp::makeTransport(placement)->setScope(gloo::transport::Transport::Scope::Network);
  }
  SocketAddresses published = placement.advertised;
  published.insert(published.end(), placement.offered.begin(), placement.offered.end());
  std::vector<std::string> hosts(published.size());
  std::ranges::transform(published, hosts.begin(), &SocketAddress::host);
  if (std::ranges::all_of(published, &SocketAddress::isLoopback)) {
    area.add("peers call", Status::Note, "loopback, which other hosts cannot reach", "",
             MakeString(hosts, ", "));
  } else {
    area.add("peers call", Status::Ok, placement.interface + " first", "", MakeString(hosts, ", "));
  }
}

}  // namespace

void checkNetwork(const Machine& machine, Area& area) {
  listInterfaces(machine, area);
  area.attempt("peers call", Status::Problem, "nowhere", [&] { checkPlacement(area); });
}

}  // namespace regloo::doctor
