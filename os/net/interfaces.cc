#include "os/net/interfaces.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <fstream>
#include <iterator>
#include <map>
#include <memory>
#include <set>
#include <sstream>
#include <tuple>

#include "os/descriptor.h"

namespace regloo {
namespace {

// The interfaces of those rows of a routing table whose mask, or prefix length, is all zeros.
void addDefaultRoutes(const char* table, size_t maskColumn, size_t interfaceColumn,
                      std::set<std::string>& interfaces) {
  std::ifstream file(table);
  for (std::string line; std::getline(file, line);) {
    std::istringstream row(line);
    const std::vector<std::string> columns(std::istream_iterator<std::string>(row), {});
    if (columns.size() > std::max(maskColumn, interfaceColumn) &&
        columns[maskColumn].find_first_not_of('0') == std::string::npos) {
      interfaces.insert(columns[interfaceColumn]);
    }
  }
}

std::set<std::string> interfacesWithADefaultRoute() {
  std::set<std::string> interfaces;
  addDefaultRoutes("/proc/thread-self/net/route", 7, 0, interfaces);
  addDefaultRoutes("/proc/thread-self/net/ipv6_route", 1, 9, interfaces);
  interfaces.erase("lo");  // It holds the route that rejects everything else.
  return interfaces;
}

enum class Kind { Hardware, Virtual, Bridge };

// The driver is asked, since /sys may show the interfaces of another network namespace.
Kind kindOf(const std::string& interface, const Descriptor& anySocket) {
  ethtool_drvinfo info{};
  info.cmd = ETHTOOL_GDRVINFO;
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = &info;
  ::ioctl(anySocket.get(), SIOCETHTOOL, &request);
  const std::string driver = info.driver;
  if (driver == "bridge") {
    return Kind::Bridge;
  }
  const bool isVirtual = driver.empty() || driver == "veth" || driver == "tun" ||
                         driver == "dummy" || driver == "vxlan" || driver == "wireguard";
  return isVirtual ? Kind::Virtual : Kind::Hardware;
}

}  // namespace

std::vector<InterfaceAddress> interfaceAddresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) {
    throwSystemError("getifaddrs");
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  const std::set<std::string> routed = interfacesWithADefaultRoute();
  const Descriptor anySocket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket");

  std::multimap<std::tuple<bool, bool, Kind, bool>, InterfaceAddress> ranked;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family == AF_INET || family == AF_INET6) && (entry->ifa_flags & IFF_UP) != 0) {
      const std::string name = entry->ifa_name;
      ranked.insert({{(entry->ifa_flags & IFF_LOWER_UP) == 0, !routed.contains(name),
                      kindOf(name, anySocket), family == AF_INET6},
                     {name, SocketAddress::from(entry->ifa_addr)}});
    }
  }
  std::vector<InterfaceAddress> found;
  found.reserve(ranked.size());
  for (const auto& [rank, address] : ranked) {
    found.push_back(address);
  }
  return found;
}

}  // namespace regloo
