#include "transport/rdma/libfabric/nics.h"

#include <net/if.h>

#include <algorithm>

#include "common/name_list.h"
#include "common/settings.h"
#include "common/text.h"
#include "gloo/common/error.h"
#include "gloo/common/string.h"
#include "os/net/socket_address.h"
#include "transport/rdma/libfabric/environment.h"
#include "transport/rdma/libfabric/errors.h"

namespace regloo::libfabric {
namespace {

using Names = std::vector<std::string>;

constexpr Setting kProviderSetting{"FI_PROVIDER", "a list of libfabric's providers"};

std::string listOf(const Names& names) {
  return names.empty() ? "none" : gloo::MakeString(names, ", ");
}

Names namedProviders(const std::string& given) {
  Names names = given.empty() ? readList(kProviderSetting) : Names{given};
  if (!names.empty() && names.front().starts_with('^')) {
    return {};  // libfabric itself leaves those out.
  }
  std::ranges::transform(names, names.begin(), lowerCase);
  return names;
}

Info query(uint64_t flags, const fi_info* hints) {
  fi_info* found = nullptr;
  const int result =
      library().getinfo(library().interfaceVersion, nullptr, nullptr, flags, hints, &found);
  check(result == -FI_ENODATA ? 0 : result, "fi_getinfo");
  return Info(found);
}

// A mode that is offered may become a duty, so these are just those that `Endpoint` can obey.
Info makeHints() {
  Info hints = copyOf(nullptr);
  hints->caps = FI_MSG;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  fi_domain_attr& domain = *hints->domain_attr;
  domain.mr_mode =
      FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
  domain.threading = FI_THREAD_DOMAIN;
  domain.data_progress = FI_PROGRESS_MANUAL;
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.av_type = FI_AV_TABLE;
  return hints;
}

Info makeReadHints() {
  Info hints = makeHints();
  hints->caps |= FI_RMA | FI_READ | FI_REMOTE_READ | FI_SEND | FI_RECV;
  return hints;
}

Info makeGpuHints() {
  Info hints = makeHints();
  hints->caps |= FI_RMA | FI_HMEM;
  hints->domain_attr->mr_mode |= FI_MR_HMEM;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  return hints;
}

// These are other faces of a NIC that is listed anyway: with small messages, with slow emulation,
// or as psm3's choice among several.
bool isUsable(const Nic& nic) {
  const char* const fabric = nic.info->fabric_attr->name;
  return nic.info->ep_attr->type == FI_EP_RDM && !nic.provider().ends_with("ofi_rxd") &&
         !nic.domain().ends_with("-xrc") && !nic.domain().starts_with("autoselect_one") &&
         (fabric == nullptr || std::string_view(fabric) != "efa-direct");
}

void adaptEfa(const Nic& nic) {
  // By default its queues pin over 100 MiB.
  constexpr size_t kMostReceives = 1024;
  nic.limitQueues(kMostReceives);
  // With local communication it embeds the shm provider, which takes over signals and offers
  // nothing to sleep on.
  fi_info& info = *nic.info;
  for (uint64_t* const caps :
       {&info.caps, &info.tx_attr->caps, &info.rx_attr->caps, &info.domain_attr->caps}) {
    *caps &= ~FI_LOCAL_COMM;
  }
  info.caps |= FI_REMOTE_COMM;
}

bool staysOnHost(const Nic& nic) {
  return nic.provider() == "shm" || nic.provider() == "sm2";
}

// A NIC is listed once for each of its addresses. The lowest of these is the likeliest to work.
int addressRank(const Nic& nic, int family) {
  const fi_info& info = *nic.info;
  if (info.src_addr == nullptr ||
      (info.addr_format != FI_SOCKADDR_IN && info.addr_format != FI_SOCKADDR_IN6)) {
    return 2;
  }
  const auto address = SocketAddress::from(static_cast<const sockaddr*>(info.src_addr));
  return address.isLinkLocal() ? 3 : address.family == family ? 0 : 1;
}

/// By provider, in libfabric's order. A provider with a utility layer counts as another.
std::vector<Nics> findProviders(const Names& named, Info (*hints)() = makeHints) {
  prepareEnvironment(std::ranges::count(named, "efa") > 0);
  const int family = readWord(kFamilySetting) == "ipv6" ? AF_INET6 : AF_INET;
  const Info found = query(0, hints().get());
  std::vector<Nics> providers;
  for (const fi_info* info = found.get(); info != nullptr; info = info->next) {
    Nic nic{copyOf(info)};
    if (info->domain_attr->name == nullptr || !isUsable(nic)) {
      continue;
    }
    if (nic.isEfa()) {
      adaptEfa(nic);
    }
    const auto known = std::ranges::find(providers, nic.provider(),
                                         [](const Nics& nics) { return nics[0].provider(); });
    Nics& nics = known != providers.end() ? *known : providers.emplace_back();
    if (const auto same = std::ranges::find(nics, nic.domain(), &Nic::domain); same == nics.end()) {
      nics.push_back(std::move(nic));
    } else if (addressRank(nic, family) < addressRank(*same, family)) {
      *same = std::move(nic);
    }
  }
  std::stable_partition(providers.begin(), providers.end(),
                        [](const Nics& nics) { return !staysOnHost(nics[0]); });
  return providers;
}

Names builtInProviders() {
  Names names;
  const Info found = query(FI_PROV_ATTR_ONLY, nullptr);
  for (const fi_info* info = found.get(); info != nullptr; info = info->next) {
    if (const std::string name = info->fabric_attr->prov_name;
        !name.starts_with("ofi_") && !name.starts_with("off_")) {
      names.push_back(name);
    }
  }
  return names;
}

[[noreturn]] void reportNoProvider(const Names& named, const std::vector<Nics>& providers) {
  Names usable;
  for (const Nics& nics : providers) {
    usable.push_back(nics[0].provider());
  }
  std::string text = gloo::MakeString(
      "fi_getinfo finds no NIC for ",
      named.empty() ? "any provider that reaches other hosts" : "the provider " + listOf(named),
      " in libfabric ", versionText(library().loadedVersion), " (", library().path,
      "). Usable providers: ", listOf(usable));
  if (const auto filter = readText(kProviderSetting)) {
    text += gloo::MakeString("; ", kProviderSetting.name, "=", *filter,
                             " hides all others, of: ", listOf(builtInProviders()));
  }
  throw gloo::InvalidOperationException(
      text +
      ". Name another provider, or check with `regloo doctor` that the NIC, its driver and "
      "/dev/infiniband are there");
}

Nics chooseProvider(const Names& named) {
  std::vector<Nics> providers = findProviders(named);
  if (named.empty() && !providers.empty() && !staysOnHost(providers[0][0])) {
    return std::move(providers[0]);
  }
  for (const std::string& name : named) {
    for (Nics& nics : providers) {
      if (name == lowerCase(nics[0].provider()) || name == lowerCase(nics[0].coreProvider())) {
        return std::move(nics);
      }
    }
  }
  reportNoProvider(named, providers);
}

Nics pick(const Nics& nics, const Names& listed) {
  Nics picked;
  for (const std::string& name : listed) {
    const auto nic = std::ranges::find_if(
        nics, [&](const Nic& next) { return next.domain() == name || next.device() == name; });
    if (nic == nics.end()) {
      Names present(nics.size());
      std::ranges::transform(nics, present.begin(), &Nic::domain);
      throw gloo::InvalidOperationException(
          gloo::MakeString("The provider ", nics[0].provider(), " has no NIC \"", name, "\". Set ",
                           kNicsSetting.name, " or attr.cards to some of: ", listOf(present)));
    }
    if (std::ranges::count(picked, nic->domain(), &Nic::domain) == 0) {
      picked.push_back({copyOf(nic->info.get())});
    }
  }
  return picked;
}

}  // namespace

std::string Nic::device() const {
  constexpr std::string_view kOfEfa = "-rdm";
  const std::string name = domain();
  return name.substr(0, name.size() - (name.ends_with(kOfEfa) ? kOfEfa.size() : 0));
}

bool Nic::isInterface() const {
  return ::if_nametoindex(info->domain_attr->name) != 0;
}

void Nic::limitQueues(size_t receives) const {
  info->rx_attr->size = std::min(info->rx_attr->size, receives);
  info->tx_attr->size = std::min(info->tx_attr->size, receives / 4);
}

std::vector<Nics> surveyProviders() {
  std::vector<Nics> providers;
  for (Nics& nics : findProviders(namedProviders(""))) {
    if (std::ranges::count(providers, nics[0].coreProvider(),
                           [](const Nics& other) { return other[0].coreProvider(); }) == 0) {
      providers.push_back(std::move(nics));
    }
  }
  return providers;
}

Nics chooseNics(const gloo::transport::libfabric::attr& wanted, const std::string& interface,
                const rdma::Locality& locality) {
  Nics nics = chooseProvider(namedProviders(wanted.provider));
  const NameList setting = wanted.cards.empty() ? listedNics() : NameList();
  const std::string provider = nics[0].provider();
  std::erase_if(nics, [&](const Nic& nic) {
    return setting.leavesOut(nic.domain()) || setting.leavesOut(nic.device());
  });
  if (nics.empty()) {
    throw gloo::InvalidOperationException("The provider " + provider + " has no NIC besides " +
                                          setting.description());
  }
  Names names(nics.size());
  std::ranges::transform(nics, names.begin(), &Nic::device);
  if (const Names listed = wanted.cards.empty() ? setting.chosenAmong(names) : wanted.cards;
      !listed.empty()) {
    return pick(nics, listed);
  }
  if (nics[0].isInterface()) {
    return pick(nics, {interface.empty() ? nics[0].domain() : interface});
  }
  Nics nearest;
  for (const size_t index : rdma::chooseNearestNics(names, locality)) {
    nearest.push_back(std::move(nics[index]));
  }
  return nearest;
}

Nic forReads(const Nic& nic) {
  for (Nics& nics : findProviders({}, makeReadHints)) {
    for (Nic& same : nics) {
      if (same.name() == nic.name() && same.info->addr_format == nic.info->addr_format) {
        return std::move(same);
      }
    }
  }
  throw gloo::IoException("fi_getinfo does not offer it with FI_RMA");
}

Nic forGpus(const Nic& nic) {
  for (Nics& nics : findProviders({}, makeGpuHints)) {
    for (Nic& same : nics) {
      if (same.name() == nic.name() && !staysOnHost(same)) {
        return std::move(same);
      }
    }
  }
  throw gloo::IoException(
      "fi_getinfo does not offer it with FI_RMA and FI_HMEM. libfabric may lack support for CUDA");
}

}  // namespace regloo::libfabric
