#include "transport/libfabric/cards.h"

#include <net/if.h>

#include <algorithm>

#include "common/settings.h"
#include "common/text.h"
#include "gloo/common/error.h"
#include "gloo/common/string.h"
#include "os/socket_address.h"
#include "transport/libfabric/environment.h"
#include "transport/libfabric/errors.h"

namespace regloo::libfabric {
namespace {

using Names = std::vector<std::string>;

constexpr Setting kProviderSetting{"FI_PROVIDER", "a list of libfabric's providers"};
constexpr size_t kMostRailsUnasked = 4;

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

Info makeGpuHints() {
  Info hints = makeHints();
  hints->caps |= FI_RMA | FI_HMEM;
  hints->domain_attr->mr_mode |= FI_MR_HMEM;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  return hints;
}

// These are other faces of a card that is listed anyway, with small messages or slow emulation.
bool isUsable(const Card& card) {
  const char* const fabric = card.info->fabric_attr->name;
  return card.info->ep_attr->type == FI_EP_RDM && !card.provider().ends_with("ofi_rxd") &&
         !card.domain().ends_with("-xrc") &&
         (fabric == nullptr || std::string_view(fabric) != "efa-direct");
}

bool staysOnHost(const Card& card) {
  return card.provider() == "shm" || card.provider() == "sm2";
}

// A card is listed once for each of its addresses. The lowest of these is the likeliest to work.
int addressRank(const Card& card, int family) {
  const fi_info& info = *card.info;
  if (info.src_addr == nullptr ||
      (info.addr_format != FI_SOCKADDR_IN && info.addr_format != FI_SOCKADDR_IN6)) {
    return 2;
  }
  const auto address = SocketAddress::from(static_cast<const sockaddr*>(info.src_addr));
  return address.isLinkLocal() ? 3 : address.family == family ? 0 : 1;
}

/// By provider, in libfabric's order. A provider with a utility layer counts as another.
std::vector<Cards> findProviders(const Names& named, Info (*hints)() = makeHints) {
  prepareEnvironment(std::ranges::count(named, "efa") > 0);
  const int family = readWord(kFamilySetting) == "ipv6" ? AF_INET6 : AF_INET;
  const Info found = query(0, hints().get());
  std::vector<Cards> providers;
  for (const fi_info* info = found.get(); info != nullptr; info = info->next) {
    Card card{copyOf(info)};
    if (info->domain_attr->name == nullptr || !isUsable(card)) {
      continue;
    }
    const auto known = std::ranges::find(providers, card.provider(),
                                         [](const Cards& cards) { return cards[0].provider(); });
    Cards& cards = known != providers.end() ? *known : providers.emplace_back();
    if (const auto same = std::ranges::find(cards, card.domain(), &Card::domain);
        same == cards.end()) {
      cards.push_back(std::move(card));
    } else if (addressRank(card, family) < addressRank(*same, family)) {
      *same = std::move(card);
    }
  }
  std::stable_partition(providers.begin(), providers.end(),
                        [](const Cards& cards) { return !staysOnHost(cards[0]); });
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

[[noreturn]] void reportNoProvider(const Names& named, const std::vector<Cards>& providers) {
  Names usable;
  for (const Cards& cards : providers) {
    usable.push_back(cards[0].provider());
  }
  std::string text = gloo::MakeString(
      "fi_getinfo finds no card for ",
      named.empty() ? "any provider that reaches other hosts" : "the provider " + listOf(named),
      " in libfabric ", versionText(library().loadedVersion), " (", library().path,
      "). Usable providers: ", listOf(usable));
  if (const auto filter = readText(kProviderSetting)) {
    text += gloo::MakeString("; ", kProviderSetting.name, "=", *filter,
                             " hides all others, of: ", listOf(builtInProviders()));
  }
  throw gloo::InvalidOperationException(
      text +
      ". Name another provider, or check with `regloo doctor` that the card, its driver and "
      "/dev/infiniband are there");
}

Cards chooseProvider(const Names& named) {
  std::vector<Cards> providers = findProviders(named);
  if (named.empty() && !providers.empty() && !staysOnHost(providers[0][0])) {
    return std::move(providers[0]);
  }
  for (const std::string& name : named) {
    for (Cards& cards : providers) {
      if (name == lowerCase(cards[0].provider()) || name == lowerCase(cards[0].coreProvider())) {
        return std::move(cards);
      }
    }
  }
  reportNoProvider(named, providers);
}

Cards pick(const Cards& cards, const Names& listed) {
  Cards picked;
  for (const std::string& name : listed) {
    // EFA's domains are named after their cards.
    const auto card = std::ranges::find_if(cards, [&](const Card& next) {
      return next.domain() == name || next.domain() == name + "-rdm";
    });
    if (card == cards.end()) {
      Names present(cards.size());
      std::ranges::transform(cards, present.begin(), &Card::domain);
      throw gloo::InvalidOperationException(gloo::MakeString(
          "The provider ", cards[0].provider(), " has no card \"", name, "\". Set ",
          kCardsSetting.name, " or attr.cards to some of: ", listOf(present)));
    }
    if (std::ranges::count(picked, card->domain(), &Card::domain) == 0) {
      picked.push_back({copyOf(card->info.get())});
    }
  }
  return picked;
}

}  // namespace

bool Card::isInterface() const {
  return ::if_nametoindex(info->domain_attr->name) != 0;
}

std::vector<Cards> surveyProviders() {
  std::vector<Cards> providers;
  for (Cards& cards : findProviders(namedProviders(""))) {
    if (std::ranges::count(providers, cards[0].coreProvider(),
                           [](const Cards& other) { return other[0].coreProvider(); }) == 0) {
      providers.push_back(std::move(cards));
    }
  }
  return providers;
}

Cards chooseCards(const gloo::transport::libfabric::attr& wanted, const std::string& interface) {
  Cards cards = chooseProvider(namedProviders(wanted.provider));
  if (const Names listed = wanted.cards.empty() ? readList(kCardsSetting) : wanted.cards;
      !listed.empty()) {
    return pick(cards, listed);
  }
  if (cards[0].isInterface()) {
    return pick(cards, {interface.empty() ? cards[0].domain() : interface});
  }
  cards.resize(std::min(cards.size(), kMostRailsUnasked));
  return cards;
}

Card forGpus(const Card& card) {
  for (Cards& cards : findProviders({}, makeGpuHints)) {
    for (Card& same : cards) {
      if (same.name() == card.name() && !staysOnHost(same)) {
        return std::move(same);
      }
    }
  }
  throw gloo::IoException(
      "fi_getinfo does not offer it with FI_RMA and FI_HMEM. libfabric may lack support for CUDA");
}

}  // namespace regloo::libfabric
