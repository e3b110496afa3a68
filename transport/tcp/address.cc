#include "transport/tcp/address.h"

#include <netinet/in.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "common/errors.h"
#include "common/name_list.h"
#include "common/settings.h"
#include "gloo/common/string.h"
#include "gloo/common/utils.h"
#include "os/net/interfaces.h"
#include "os/net/socket.h"
#include "transport/tcp/listener.h"

namespace regloo::tcp {
namespace {

using gloo::MakeString;
using Interfaces = std::vector<InterfaceAddress>;

constexpr Setting kGlooInterfaceSetting{"GLOO_SOCKET_IFNAME", "a list of network interfaces"};
// The host's name only orders the candidates, which is not worth waiting for a slow name server.
constexpr std::chrono::milliseconds kOwnNamePatience{200};
// A peer must try each of them through each of its own.
constexpr int kMostZonedOffers = 2;

int familyFromSettings() {
  const std::string word = readWord(kFamilySetting).value_or("auto");
  if (word != "auto" && word != "ipv4" && word != "ipv6") {
    rejectSetting(kFamilySetting);
  }
  return word == "auto" ? AF_UNSPEC : word == "ipv4" ? AF_INET : AF_INET6;
}

uint16_t parsePort(std::string_view text, const Setting& setting) {
  uint16_t port = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, port).ptr != end || port == 0) {
    rejectSetting(setting);
  }
  return port;
}

PortRange portsFromSettings() {
  const auto text = readText(kPortsSetting);
  if (!text) {
    return {};
  }
  const size_t dash = text->find('-');
  const uint16_t first = parsePort(text->substr(0, dash), kPortsSetting);
  const uint16_t last =
      dash == std::string::npos ? first : parsePort(text->substr(dash + 1), kPortsSetting);
  if (last < first) {
    rejectSetting(kPortsSetting);
  }
  return {first, last};
}

SocketAddresses addressesOfHost(const std::string& name, const char* remedy) {
  const Resolution found = resolve(name);
  if (found.addresses.empty()) {
    throwBadArgument(MakeString("Host name \"", name, "\" cannot be resolved on ",
                                gloo::getHostname(), ": ", found.failure, ". ", remedy));
  }
  return found.addresses;
}

// The forms are host, host:port, IPv6, [IPv6] and [IPv6]:port.
SocketAddresses advertisedFromSettings() {
  std::string host = readText(kAdvertiseSetting).value_or("");
  if (host.empty()) {
    return {};
  }
  uint16_t port = 0;
  if (const size_t colon = host.rfind(':');
      colon != std::string::npos && (colon == host.find(':') || host[colon - 1] == ']')) {
    port = parsePort(host.substr(colon + 1), kAdvertiseSetting);
    host.resize(colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  if (host.empty()) {
    rejectSetting(kAdvertiseSetting);
  }
  SocketAddresses addresses = addressesOfHost(host, "Correct REGLOO_ADVERTISE.");
  for (SocketAddress& address : addresses) {
    if (address.isWildcard()) {
      rejectSetting(kAdvertiseSetting);
    }
    address.port = port;
  }
  return addresses;
}

bool allows(int family, const SocketAddress& address) {
  return family == AF_UNSPEC || family == address.family;
}

/// Sorts out the addresses that cannot be listened on, and remembers why.
class Trial {
 public:
  explicit Trial(int family) : family_(family) {}

  bool passes(const SocketAddress& address) {
    const std::string failure =
        allows(family_, address) ? bindFailure(address) : "not of the family that was asked for";
    if (!failure.empty()) {
      tried_ += " " + address.host() + ": " + failure + ".";
    }
    return failure.empty();
  }

  [[noreturn]] void giveUp(const std::string& subject) const {
    throwBadArgument(MakeString("No address of ", subject, " can be listened on by ",
                                gloo::getHostname(), ".", tried_,
                                " Name an address or interface of this host."));
  }

 private:
  int family_;
  std::string tried_;
};

SocketAddress firstOfHost(const std::string& name, int family) {
  auto addresses = addressesOfHost(name, "Give an address or a network interface instead.");
  // The setting must not rule out an address that the code asks for.
  std::stable_partition(addresses.begin(), addresses.end(),
                        [preferred = familyFromSettings()](const auto& address) {
                          return allows(preferred, address);
                        });
  Trial trial(family);
  for (const SocketAddress& address : addresses) {
    if (trial.passes(address)) {
      return address;
    }
  }
  trial.giveUp("\"" + name + "\"");
}

// One address of each family. A link-local one is the last resort, and one is enough on loopback.
SocketAddresses bestOfInterface(SocketAddresses addresses, Trial& trial) {
  std::stable_partition(addresses.begin(), addresses.end(),
                        [](const auto& address) { return !address.isLinkLocal(); });
  SocketAddresses best;
  for (const SocketAddress& address : addresses) {
    const bool adds = best.empty() || (best.size() == 1 && best[0].family != address.family &&
                                       !address.isLinkLocal() && !address.isLoopback());
    if (adds && trial.passes(address)) {
      best.push_back(address);
    }
  }
  return best;
}

SocketAddresses addressesOf(const std::string& interface, const Interfaces& all) {
  SocketAddresses addresses;
  for (const InterfaceAddress& entry : all) {
    if (entry.interface == interface) {
      addresses.push_back(entry.address);
    }
  }
  return addresses;
}

// Every interface has a link-local IPv6 address, also those that only lead to containers. It counts
// where it is all that a cable has.
bool mayBeOnlyWayOut(const InterfaceAddress& entry, const Interfaces& all) {
  return entry.hasCarrier && std::ranges::none_of(all, [&](const InterfaceAddress& other) {
           const bool isZoned = other.address.family == AF_INET6 && other.address.isLinkLocal();
           return !isZoned && !other.address.isLoopback() &&
                  (other.interface == entry.interface ||
                   (entry.kind != InterfaceKind::Hardware && other.kind != InterfaceKind::Bridge));
         });
}

// Those of the host's name come first, and link-local ones last.
SocketAddresses outwardAddresses(Interfaces all, int family) {
  const bool hasIPv6 = hasFamily(AF_INET6);
  std::erase_if(all, [&](const InterfaceAddress& entry) {
    return !allows(family, entry.address) || (entry.address.family == AF_INET6 && !hasIPv6);
  });
  SocketAddresses outward;
  int zoned = 0;
  for (const InterfaceAddress& entry : all) {
    const SocketAddress& address = entry.address;
    if (!address.isLoopback() && !address.isAmong(outward) &&
        (address.scope == 0 || (mayBeOnlyWayOut(entry, all) && zoned++ < kMostZonedOffers))) {
      outward.push_back(address);
    }
  }
  if (outward.size() > 1) {
    const SocketAddresses named = resolveWithin(gloo::getHostname(), kOwnNamePatience);
    std::ranges::stable_sort(outward, {}, [&](const SocketAddress& address) {
      return std::pair(!address.isAmong(named), address.isLinkLocal());
    });
  }
  return outward;
}

/// In the order of the list, or in that of `all` if the list excludes.
Interfaces interfacesIn(const NameList& list, const Interfaces& all) {
  std::vector<std::string> present(all.size());
  std::ranges::transform(all, present.begin(), &InterfaceAddress::interface);
  Interfaces chosen;
  std::ranges::copy_if(all, std::back_inserter(chosen), [&](const InterfaceAddress& entry) {
    return list.excludes() && !list.leavesOut(entry.interface);
  });
  for (const std::string& name : list.chosenAmong(present)) {
    std::ranges::copy_if(all, std::back_inserter(chosen),
                         [&](const InterfaceAddress& entry) { return entry.interface == name; });
  }
  return chosen;
}

// A list may serve unlike hosts, so it is enough that one of its names is known here.
SocketAddresses bestOfInterfaces(const NameList& list, int family, const Interfaces& all) {
  const Interfaces chosen = interfacesIn(list, all);
  if (chosen.empty()) {
    std::set<std::string> known;
    for (const InterfaceAddress& entry : all) {
      known.insert(entry.interface);
    }
    const std::string fault =
        list.excludes()
            ? MakeString("The list ", list.description(), " excludes every network interface of ",
                         gloo::getHostname())
            : MakeString("Network interface ", list.description(), " does not exist on ",
                         gloo::getHostname(), ", is down, or has no address");
    throwBadArgument(MakeString(fault, ". Choose one of: ",
                                MakeString(std::vector(known.begin(), known.end()), ", "), "."));
  }
  Trial trial(family);
  SocketAddresses best;
  if (list.excludes()) {
    std::ranges::copy_if(outwardAddresses(chosen, family), std::back_inserter(best),
                         [&](const SocketAddress& address) { return trial.passes(address); });
    if (!best.empty()) {
      return best;
    }
  }
  std::set<std::string> seen;
  for (const InterfaceAddress& entry : chosen) {
    if (seen.insert(entry.interface).second) {
      std::ranges::copy_if(bestOfInterface(addressesOf(entry.interface, all), trial),
                           std::back_inserter(best),
                           [&](const SocketAddress& address) { return !address.isAmong(best); });
    }
  }
  if (best.empty()) {
    trial.giveUp(list.description());
  }
  return best;
}

std::optional<NameList> interfacesFromSettings() {
  for (const Setting& setting : {kInterfaceSetting, kGlooInterfaceSetting}) {
    if (const auto text = readText(setting)) {
      return NameList(setting.name, *text, kInterfaceSetting.allowed);
    }
  }
  return std::nullopt;
}

std::optional<SocketAddress> loopbackOf(const Placement& placement, int family) {
  const auto found = std::ranges::find_if(placement.local, [&](const auto& address) {
    return allows(family, address) && address.isLoopback();
  });
  return found != placement.local.end() ? std::optional(*found) : std::nullopt;
}

void listenEverywhere(Placement& placement, int family, const Interfaces& all) {
  SocketAddresses& offered = placement.offered;
  offered = outwardAddresses(all, family);
  placement.loopback = loopbackOf(placement, family);
  if (placement.loopback) {
    offered.push_back(*placement.loopback);
  }
  if (offered.empty()) {
    throwBadArgument(MakeString("No network interface of ", gloo::getHostname(), " is up and has ",
                                family == AF_UNSPEC ? "an address" : "an address of that family",
                                ". Bring one up, or check ai_family and REGLOO_FAMILY."));
  }
  // An IPv6 socket is asked for only where one of its addresses shows that there is IPv6.
  const bool hasIPv6 = std::ranges::count(offered, AF_INET6, &SocketAddress::family) > 0;
  placement.bound = {{hasIPv6 ? AF_INET6 : AF_INET}};
  placement.dualStack = family == AF_UNSPEC;
}

void chooseAddresses(Placement& placement, const Attr& wanted, const Interfaces& all) {
  // Gloo's clients pass the machine's own name when their user has asked for nothing.
  const bool isOwnName = wanted.hostname == gloo::getHostname() && wanted.hostname != "localhost";
  int family = wanted.ai_family != AF_UNSPEC ? wanted.ai_family : familyFromSettings();
  std::optional<NameList> interfaces;
  if (!wanted.iface.empty()) {
    interfaces.emplace("attr.iface", wanted.iface, kInterfaceSetting.allowed);
  } else if (wanted.hostname.empty() || isOwnName) {
    interfaces = interfacesFromSettings();
  } else {
    const SocketAddress address = firstOfHost(wanted.hostname, wanted.ai_family);
    if (!address.isWildcard()) {
      placement.bound = placement.offered = {address};
      return;
    }
    family = address.family;
  }
  if (!interfaces) {
    listenEverywhere(placement, family, all);
  } else {
    placement.bound = placement.offered = bestOfInterfaces(*interfaces, family, all);
  }
}

void choosePorts(Placement& placement) {
  placement.ports = portsFromSettings();
  placement.advertised = advertisedFromSettings();
  const uint16_t outer = placement.advertised.empty() ? 0 : placement.advertised.front().port;
  if (placement.ports.first == 0) {
    placement.ports = {outer, outer};  // Nothing would be forwarded to a port picked at random.
  } else if (outer + placement.ports.last - placement.ports.first > UINT16_MAX) {
    rejectSetting({kAdvertiseSetting.name, "at a port that leaves room for all of REGLOO_PORTS"});
  }
}

}  // namespace

Placement chooseAddress(const Attr& wanted) {
  if (wanted.ai_family != AF_UNSPEC && wanted.ai_family != AF_INET &&
      wanted.ai_family != AF_INET6) {
    throwBadArgument(MakeString("ai_family is ", wanted.ai_family,
                                ", but must be AF_UNSPEC, AF_INET or AF_INET6."));
  }
  const Interfaces all = interfaceAddresses();
  Placement placement;
  std::ranges::transform(all, std::back_inserter(placement.local), &InterfaceAddress::address);
  chooseAddresses(placement, wanted, all);
  if (!placement.loopback) {
    placement.loopback = loopbackOf(placement, AF_UNSPEC);
  }
  choosePorts(placement);
  const auto holder = std::ranges::find(all, placement.offered.front(), &InterfaceAddress::address);
  placement.interface = holder != all.end() ? holder->interface : "";
  return placement;
}

Attr completed(const Attr& wanted) {
  const SocketAddress::Native likeliest = chooseAddress(wanted).offered.front().native();
  Attr attr = wanted;
  attr.ai_family = likeliest.storage.ss_family;
  attr.ai_socktype = SOCK_STREAM;
  attr.ai_protocol = IPPROTO_TCP;
  attr.ai_addr = likeliest.storage;
  attr.ai_addrlen = static_cast<int>(likeliest.size);
  return attr;
}

}  // namespace regloo::tcp
