#include "transport/rdma/ibverbs/ports.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <tuple>

#include "common/errors.h"
#include "common/name_list.h"
#include "common/settings.h"
#include "os/sysfs.h"
#include "transport/rdma/ibverbs/library.h"

namespace regloo::ibverbs {
namespace {

using gloo::MakeString;

// The kernel takes a table of less than 64 KiB.
constexpr size_t kMostGids = 2047;
constexpr int kForkUnsafe = 0;  // IBV_FORK_DISABLED, which older headers lack.

Gid gidFrom(const ibv_gid_entry& entry) {
  Gid gid;
  gid.index = static_cast<int>(entry.gid_index);
  std::ranges::copy(entry.gid.raw, gid.bytes.begin());
  const SocketAddress address = gid.address();
  const bool ipv4 = address.family == AF_INET;
  const bool linkLocal = address.isLinkLocal();
  gid.reach = entry.gid_type == IBV_GID_TYPE_IB        ? Gid::kInfiniBand
              : entry.gid_type == IBV_GID_TYPE_ROCE_V1 ? Gid::kRoceV1
              : linkLocal                              ? Gid::kLinkLocal
              : ipv4                                   ? Gid::kIpv4
                                                       : Gid::kIpv6;
  return gid;
}

/// Returns 0, or an errno value.
int readGids(ibv_context* context, Port& port) {
  std::vector<ibv_gid_entry> table(kMostGids);
  const ssize_t count =
      verbs().queryGidTable(context, table.data(), table.size(), 0, sizeof table[0]);
  table.resize(std::max<ssize_t>(count, 0));
  for (const ibv_gid_entry& entry : table) {
    if (static_cast<int>(entry.port_num) == port.number) {
      port.gids.push_back(gidFrom(entry));
    }
  }
  std::ranges::stable_sort(port.gids, std::greater(), &Gid::reach);
  return count < 0 ? static_cast<int>(-count) : 0;
}

Port examinePort(ibv_context* context, const ibv_device_attr& device, int number) {
  Port port;
  port.nic = context->device->name;
  port.number = number;
  ibv_port_attr attributes{};
  if (const int error = verbs().queryPort(context, number, &attributes); error != 0) {
    port.problem = "ibv_query_port failed: " + errnoText(error);
    return port;
  }
  port.roce = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
  port.needsGlobalRoute = port.roce || (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
  port.lid = attributes.lid;
  port.mtuBytes = 128U << attributes.active_mtu;
  port.mostMessageBytes = attributes.max_msg_sz;
  port.mostCompletions = device.max_cqe;
  port.rate = Sysfs().rdmaPortRate(port.nic, number);
  const int gidError = readGids(context, port);
  if (context->device->transport_type != IBV_TRANSPORT_IB) {
    port.problem = "it is neither InfiniBand nor RoCE; EFA and iWARP work through libfabric";
  } else if (attributes.state != IBV_PORT_ACTIVE) {
    port.problem = port.roce ? "it is not active; bring its network interface up"
                             : "it is not active; check its cable, and that a subnet manager runs";
  } else if (gidError != 0) {
    port.problem = "ibv_query_gid_table failed: " + errnoText(gidError);
  } else if (port.gids.empty()) {
    port.problem = "it has no GID; give its network interface an address in this namespace";
  }
  return port;
}

// "mlx5_0", "mlx5_0:2" or ":2".
bool matches(const Port& port, const std::string& pattern) {
  const size_t colon = std::min(pattern.find(':'), pattern.size());
  int number = port.number;
  if (const char* const end = pattern.data() + pattern.size();
      colon < pattern.size() && std::from_chars(&pattern[colon + 1], end, number).ptr != end) {
    rejectSetting(kNicsSetting);
  }
  return (colon == 0 || pattern.substr(0, colon) == port.nic) && number == port.number;
}

std::string inventory(const std::vector<Port>& ports) {
  if (ports.empty()) {
    return !Sysfs().hasRdmaNics()
               ? "This host has no RDMA NIC"
               : "This host has NICs, but libibverbs finds none. In a container, pass "
                 "`--device /dev/infiniband`, and install the NICs' provider (ibverbs-providers)";
  }
  std::string text;
  for (const Port& port : ports) {
    text += (text.empty() ? "This host has " : ", ") + port.name() +
            (port.problem.empty() ? "" : " (" + port.problem + ")");
  }
  return text;
}

void putFirst(Port& port, int index) {
  const auto gid = std::ranges::find(port.gids, index, &Gid::index);
  if (gid == port.gids.end()) {
    std::string known;
    for (const Gid& other : port.gids) {
      known += ", " + other.describe();
    }
    throw gloo::InvalidOperationException(MakeString(port.name(), " has no GID ", index, ", only",
                                                     known.substr(1),
                                                     ". Leave the index out to have one chosen"));
  }
  std::rotate(port.gids.begin(), gid, gid + 1);
}

// A port may have GIDs for several VLANs, and in a container also those of other namespaces.
void sortGids(Port& port, const tcp::Placement& side) {
  std::ranges::stable_sort(port.gids, std::greater(), [&](const Gid& gid) {
    const SocketAddress address = gid.address();
    const bool isSide = !side.offered.empty() && address.isAmong({side.offered.front()});
    return std::tuple(gid.isRoutable(), gid.isRoutable() && isSide,
                      gid.isRoutable() && address.isAmong(side.local));
  });
}

// A port with an address is likelier to be in use, and a slow one likelier to be for management.
auto meritOf(const Port& port) {
  return std::tuple(port.gids[0].isRoutable(), port.rate, !port.roce);
}

/// The first port for each pattern, of those that have one.
std::vector<Port> takeListed(const std::vector<Port>& ports,
                             const std::vector<std::string>& patterns) {
  std::vector<Port> taken;
  for (const std::string& pattern : patterns) {
    const auto port =
        std::ranges::find_if(ports, [&](const Port& next) { return matches(next, pattern); });
    if (port != ports.end() && std::ranges::count(taken, port->name(), &Port::name) == 0) {
      taken.push_back(*port);
    }
  }
  return taken;
}

/// `ports` has the best first.
std::vector<Port> takeNearest(const std::vector<Port>& ports, const rdma::Locality& locality) {
  std::vector<std::string> nics;
  for (size_t index = 0; index < ports.size() && meritOf(ports[index]) == meritOf(ports[0]);
       index++) {
    nics.push_back(ports[index].nic);
  }
  std::vector<Port> taken;
  for (const size_t index : rdma::chooseNearestNics(nics, locality)) {
    taken.push_back(ports[index]);
  }
  return taken;
}

}  // namespace

SocketAddress Gid::address() const {
  sockaddr_in6 native{};
  native.sin6_family = AF_INET6;
  std::ranges::copy(bytes, native.sin6_addr.s6_addr);
  return SocketAddress::from(reinterpret_cast<const sockaddr*>(&native));
}

std::string Gid::describe() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
  return MakeString("GID ", index, " (", text.data(), ", ",
                    reach == kInfiniBand ? "InfiniBand"
                    : reach == kRoceV1   ? "RoCE v1"
                                         : "RoCE v2",
                    ")");
}

std::vector<Port> surveyPorts() {
  int count = 0;
  const Owned<ibv_device*> list(verbs().getDeviceList(&count));
  std::vector<Port> ports;
  for (int index = 0; index < count; index++) {
    const Owned<ibv_context> context(verbs().openDevice(list.get()[index]));
    ibv_device_attr device{};
    if (const int error = context ? verbs().queryDevice(context.get(), &device) : errno;
        error != 0) {
      Port& port = ports.emplace_back();
      port.nic = list.get()[index]->name;
      port.problem = "it cannot be opened: " + errnoText(error) + "; check /dev/infiniband";
    }
    for (int number = 1; number <= device.phys_port_cnt; number++) {
      ports.push_back(examinePort(context.get(), device, number));
    }
  }
  std::ranges::stable_sort(ports, {}, &Port::nic);
  return ports;
}

std::vector<Port> choosePorts(const gloo::transport::ibverbs::attr& wanted,
                              const tcp::Placement& side, const rdma::Locality& locality) {
  if (wanted.port < 0 || wanted.index < 0) {
    throwBadArgument(MakeString("The port is ", wanted.port, " and the GID index ", wanted.index,
                                ", but neither may be negative. With 0 they are chosen for you."));
  }
  const NameList listed = wanted.name.empty() ? listedNics() : NameList();
  const std::vector<Port> all = surveyPorts();
  std::vector<std::string> nics(all.size());
  std::ranges::transform(all, nics.begin(), &Port::nic);
  const auto patterns = wanted.name.empty() ? listed.chosenAmong(nics) : std::vector{wanted.name};
  std::vector<Port> ports;
  std::ranges::copy_if(all, std::back_inserter(ports), [&](const Port& port) {
    return port.problem.empty() && (wanted.port == 0 || wanted.port == port.number) &&
           !listed.leavesOut(port.nic) && !listed.leavesOut(port.name());
  });
  std::ranges::stable_sort(ports, std::greater(), meritOf);
  if (!ports.empty()) {
    ports = patterns.empty() ? takeNearest(ports, locality) : takeListed(ports, patterns);
  }
  if (ports.empty()) {
    throw gloo::InvalidOperationException(
        MakeString("There is no usable port", wanted.port != 0 ? MakeString(" ", wanted.port) : "",
                   patterns.empty() ? "" : " of ", MakeString(patterns, " or "),
                   listed.excludes() ? " besides " + listed.description() : "", " for ibverbs. ",
                   inventory(all)));
  }
  for (Port& port : ports) {
    sortGids(port, side);
    if (const auto index = wanted.index != 0 ? wanted.index : readNumber(kGidSetting)) {
      putFirst(port, *index);
    }
  }
  return ports;
}

bool forkIsSafe() {
  return verbs().forkState != nullptr && verbs().forkState() != kForkUnsafe;
}

}  // namespace regloo::ibverbs
