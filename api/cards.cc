#include "api/cards.h"

#include <atomic>
#include <filesystem>

#include "common/settings.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"
#include "transport/fabric/transport.h"
#include "transport/ibverbs/rails.h"
#include "transport/libfabric/rails.h"
#include "transport/tcp/transport.h"

namespace regloo {

Cards ibverbsCards() {
  return {"ibverbs", [](const tcp::Placement& /*placement*/) {
            return ibverbs::openRails(ibverbs::choosePort({}));
          }};
}

Cards ibverbsCardsOn(const ibverbs::Port& port) {
  return {"ibverbs",
          [port](const tcp::Placement& /*placement*/) { return ibverbs::openRails(port); }};
}

Cards libfabricCards(const gloo::transport::libfabric::attr& wanted) {
  return {"libfabric", [wanted](const tcp::Placement& placement) {
            return libfabric::openRails(wanted, placement.interface);
          }};
}

std::optional<Cards> bestCards() {
  namespace fs = std::filesystem;
  bool anyCard = false;
  bool efa = readWord({"FI_PROVIDER", ""}) == "efa";
  std::error_code ignored;
  for (const auto& card : fs::directory_iterator("/sys/class/infiniband", ignored)) {
    anyCard = true;
    efa |= fs::read_symlink(card.path() / "device/driver", ignored).filename() == "efa";
  }
  if (efa) {
    return libfabricCards({"efa"});
  }
  return anyCard ? std::optional(ibverbsCards()) : std::nullopt;
}

Transports cardsAlone(const Cards& cards, const tcp::Placement& placement, Defer defer) {
  std::string cause;
  fabric::Rails rails;
  try {
    rails = cards.open(placement);
  } catch (const gloo::IoException& error) {
    if (defer == Defer::Nothing) {
      throw;
    }
    cause = error.what();
  } catch (const gloo::InvalidOperationException& error) {
    if (defer != Defer::Everything) {
      throw;
    }
    cause = error.what();
  }
  Transports transports;
  auto side = tcp::makeTransport(placement);
  if (cause.empty()) {
    transports.push_back(fabric::makeTransport(cards.transport, std::move(side), std::move(rails)));
  } else {
    GLOO_WARN(cards.transport, " cannot be used on ", gloo::getHostname(), ": ", cause);
    transports.push_back(fabric::makeRefusingTransport(cards.transport, std::move(side), cause));
  }
  return transports;
}

Transports cardsOrTcp(const Cards& cards, const tcp::Placement& placement) {
  fabric::Rails rails;
  try {
    rails = cards.open(placement);
  } catch (const gloo::Exception& error) {
    warnOfFallback(cards.transport,
                   gloo::MakeString("on ", gloo::getHostname(), ": ", error.what()));
    Transports transports;
    transports.push_back(tcp::makeTransport(placement));
    return transports;
  }
  return fabric::makeTransportWithFallback(cards.transport, tcp::makeTransport(placement),
                                           std::move(rails));
}

void warnOfFallback(const std::string& transport, const std::string& cause) {
  static std::atomic<bool> warned = false;
  if (!warned.exchange(true)) {
    GLOO_WARN("Using TCP in the place of ", transport, ": ", cause, ". Set ",
              kTransportSetting.name, "=", transport, " to forbid this.");
  }
}

}  // namespace regloo
