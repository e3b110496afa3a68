#include "os/net/interfaces.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <iterator>
#include <memory>
#include <optional>
#include <set>
#include <sstream>
#include <tuple>

#include "os/descriptor.h"
#include "os/net/socket.h"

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

using Kind = InterfaceKind;
using Interfaces = std::vector<InterfaceAddress>;

// Any socket takes the requests about interfaces. There is none if a sandbox refuses them all.
Descriptor socketForRequests() {
  for (const int family : {AF_INET, AF_INET6, AF_UNIX}) {
    for (const int type : {SOCK_DGRAM, SOCK_STREAM}) {
      if (const int fd = ::socket(family, type | SOCK_CLOEXEC, 0); fd >= 0 || !kindIsRefused()) {
        return {fd, "socket"};
      }
    }
  }
  return {};
}

ifreq requestAbout(const std::string& interface) {
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  return request;
}

// The driver is asked, since /sys may show the interfaces of another network namespace.
Kind kindOf(const std::string& interface, const Descriptor& anySocket) {
  ethtool_drvinfo info{};
  info.cmd = ETHTOOL_GDRVINFO;
  ifreq request = requestAbout(interface);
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

std::optional<Interfaces> askNetlink() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) {
    return std::nullopt;
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  Interfaces found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family == AF_INET || family == AF_INET6) && (entry->ifa_flags & IFF_UP) != 0) {
      found.push_back({.interface = entry->ifa_name,
                       .address = SocketAddress::from(entry->ifa_addr),
                       .hasCarrier = (entry->ifa_flags & IFF_LOWER_UP) != 0});
    }
  }
  return found;
}

Interfaces ipv4FromRequests(const Descriptor& anySocket) {
  ifconf list{};
  if (::ioctl(anySocket.get(), SIOCGIFCONF, &list) != 0) {  // With no buffer, it gives the size.
    return {{"lo", {AF_INET, {127, 0, 0, 1}}}};
  }
  std::vector<ifreq> entries(list.ifc_len / sizeof(ifreq));
  list.ifc_req = entries.data();
  entries.resize(::ioctl(anySocket.get(), SIOCGIFCONF, &list) == 0
                     ? std::min(entries.size(), list.ifc_len / sizeof(ifreq))
                     : 0);
  Interfaces found;
  found.reserve(entries.size());
  for (const ifreq& entry : entries) {
    found.push_back({entry.ifr_name, SocketAddress::from(&entry.ifr_addr)});
  }
  return found;
}

void addIpv6FromProc(Interfaces& found) {
  std::ifstream table("/proc/thread-self/net/if_inet6");
  std::string digits;
  std::string unused;
  std::string name;
  for (uint32_t index = 0;
       table >> digits >> std::hex >> index >> unused >> unused >> unused >> name;) {
    SocketAddress address{AF_INET6};
    for (size_t at = 0; at < std::min(address.ip.size(), digits.size() / 2); at++) {
      std::from_chars(digits.data() + 2 * at, digits.data() + 2 * at + 2, address.ip[at], 16);
    }
    address.scope = address.isLinkLocal() ? index : 0;
    found.push_back({name, address});
  }
}

// Hardened services often have no netlink sockets.
Interfaces askWithoutNetlink(const Descriptor& anySocket) {
  Interfaces all = ipv4FromRequests(anySocket);
  addIpv6FromProc(all);
  Interfaces up;
  for (InterfaceAddress& entry : all) {
    ifreq request = requestAbout(entry.interface);
    const bool known = ::ioctl(anySocket.get(), SIOCGIFFLAGS, &request) == 0;
    entry.hasCarrier = !known || (request.ifr_flags & IFF_RUNNING) != 0;
    if (!known || (request.ifr_flags & IFF_UP) != 0) {
      up.push_back(entry);
    }
  }
  return up;
}

}  // namespace

std::vector<InterfaceAddress> interfaceAddresses() {
  const std::optional<Interfaces> listed = askNetlink();
  const std::set<std::string> routed = interfacesWithADefaultRoute();
  const Descriptor anySocket = socketForRequests();
  Interfaces found = listed ? *listed : askWithoutNetlink(anySocket);
  for (InterfaceAddress& entry : found) {
    entry.kind = kindOf(entry.interface, anySocket);
  }
  std::ranges::stable_sort(found, {}, [&](const InterfaceAddress& entry) {
    return std::tuple(!entry.hasCarrier, !routed.contains(entry.interface), entry.kind,
                      entry.address.family == AF_INET6);
  });
  return found;
}

}  // namespace regloo
