#pragma once

#include <string>
#include <vector>

#include "gloo/transport/libfabric/device.h"
#include "transport/libfabric/library.h"

// What providers and cards there are, and which to use.
namespace regloo::libfabric {

struct Card {
  Info info;

  /// With its utility layer, if it has one: "efa", or "verbs;ofi_rxm".
  std::string provider() const { return info->fabric_attr->prov_name; }
  std::string coreProvider() const { return provider().substr(0, provider().find(';')); }
  std::string domain() const { return info->domain_attr->name; }
  std::string name() const { return "provider " + provider() + " on " + domain(); }
  bool isEfa() const { return provider() == "efa"; }
  /// Whether it is merely one of the kernel's network interfaces.
  bool isInterface() const;
};

/// The cards of one provider, each once. There is at least one.
using Cards = std::vector<Card>;

/// The best first.
std::vector<Cards> surveyProviders();

/// Follows `wanted` and, where it leaves a choice, the settings. Throws InvalidOperationException,
/// with what there is, if nothing fits.
Cards chooseCards(const gloo::transport::libfabric::attr& wanted, const std::string& interface);

/// The same card, as it is for writes between the memory of GPUs. Throws an IoException if the
/// provider has none.
Card forGpus(const Card& card);

}  // namespace regloo::libfabric
