#include "transport/libfabric/rails.h"

#include "transport/libfabric/rail.h"

namespace regloo::libfabric {

fabric::Rails openRails(const gloo::transport::libfabric::attr& wanted,
                        const std::string& interface) {
  Cards cards = chooseCards(wanted, interface);
  fabric::Rails rails;
  for (Card& card : cards) {
    rails.push_back(openRail(std::move(card), cards.size()));
  }
  return rails;
}

Survey survey() {
  Survey found{
      versionText(kBuiltVersion), versionText(library().loadedVersion), library().path, {}};
  for (const Cards& cards : surveyProviders()) {
    Survey::Provider& provider = found.providers.emplace_back();
    provider.name = cards[0].provider();
    for (const Card& card : cards) {
      provider.cards.push_back(card.domain());
    }
  }
  return found;
}

}  // namespace regloo::libfabric
