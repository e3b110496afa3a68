#include "transport/rdma/ibverbs/ports.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

#include "common/errors.h"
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
  in6_addr address{};
  std::ranges::copy(entry.gid.raw, address.s6_addr);
  const bool ipv4 = IN6_IS_ADDR_V4MAPPED(&address);
  const bool linkLocal =
      ipv4 ? gid.bytes[12] == 169 && gid.bytes[13] == 254 : IN6_IS_ADDR_LINKLOCAL(&address);
  gid.reach = entry.gid_type == IBV_GID_TYPE_IB        ? Gid::kInfiniBand
              : entry.gid_type == IBV_GID_TYPE_ROCE_V1 ? Gid::kRoceV1
              : linkLocal                              ? Gid::kLinkLocal
              : ipv4                                   ? Gid::kIpv4
                                                       : Gid::kIpv6;
  return gid;
}

std::vector<Gid> gidsOf(ibv_context* context, int port) {
  std::vector<ibv_gid_entry> table(kMostGids);
  table.resize(std::max<ssize_t>(
      verbs().queryGidTable(context, table.data(), table.size(), 0, sizeof table[0]), 0));
  std::vector<Gid> gids;
  for (const ibv_gid_entry& entry : table) {
    if (static_cast<int>(entry.port_num) == port) {
      gids.push_back(gidFrom(entry));
    }
  }
  std::ranges::stable_sort(gids, std::greater(), &Gid::reach);
  return gids;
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
  port.gids = gidsOf(context, number);
  if (context->device->transport_type != IBV_TRANSPORT_IB) {
    port.problem = "it is neither InfiniBand nor RoCE; EFA and iWARP work through libfabric";
  } else if (attributes.state != IBV_PORT_ACTIVE) {
    port.problem = port.roce ? "it is not active; bring its network interface up"
                             : "it is not active; check its cable, and that a subnet manager runs";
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

}  // namespace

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

Port choosePort(const gloo::transport::ibverbs::attr& wanted) {
  if (wanted.port < 0 || wanted.index < 0) {
    throwBadArgument(MakeString("The port is ", wanted.port, " and the GID index ", wanted.index,
                                ", but neither may be negative. With 0 they are chosen for you."));
  }
  std::vector<std::string> patterns =
      wanted.name.empty() ? readList(kNicsSetting) : std::vector{wanted.name};
  if (patterns.empty()) {
    patterns.emplace_back();
  }
  std::vector<Port> ports = surveyPorts();
  // A RoCE port whose interface has an address is likelier to be in use than one without.
  std::ranges::stable_sort(ports, std::greater(), [](const Port& port) {
    return port.gids.empty() ? Gid::kRoceV1 : port.gids[0].reach;
  });
  std::string asked;
  for (const std::string& pattern : patterns) {
    for (Port& port : ports) {
      if (matches(port, pattern) && port.problem.empty() &&
          (wanted.port == 0 || wanted.port == port.number)) {
        if (const auto index = wanted.index != 0 ? wanted.index : readNumber(kGidSetting)) {
          putFirst(port, *index);
        }
        return port;
      }
    }
    asked += pattern.empty() ? "" : (asked.empty() ? " of " : " or ") + pattern;
  }
  throw gloo::InvalidOperationException(
      MakeString("There is no usable port", wanted.port != 0 ? MakeString(" ", wanted.port) : "",
                 asked, " for ibverbs. ", inventory(ports)));
}

bool forkIsSafe() {
  return verbs().forkState != nullptr && verbs().forkState() != kForkUnsafe;
}

}  // namespace regloo::ibverbs
