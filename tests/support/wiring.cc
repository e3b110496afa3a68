#include "tests/support/wiring.h"

#include <array>
#include <filesystem>

#include "api/cards.h"
#include "api/device.h"
#include "tests/support/choppy_transport.h"
#include "transport/libfabric/rails.h"
#include "transport/shm/transport.h"

namespace regloo::test {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

std::string providerOf(Wiring wiring) {
  return wiring == Wiring::LibfabricVerbs ? "verbs"
         : wiring == Wiring::LibfabricTcp ? "tcp"
                                          : "shm";
}

}  // namespace

std::string toString(Wiring wiring) {
  constexpr std::array kNames{"Shm",          "Tcp",         "Choppy",
                              "OneDevice",    "Ibverbs",     "LibfabricVerbs",
                              "LibfabricTcp", "LibfabricShm"};
  return kNames[static_cast<size_t>(wiring)];
}

std::string whatIsMissingFor(Wiring wiring) try {
  if (needsCard(wiring) && gloo::transport::ibverbs::getDeviceNames().empty()) {
    return "this needs an RDMA card, such as that of scripts/rdma-vm";
  }
  if (!isFabric(wiring) || wiring == Wiring::Ibverbs) {
    return "";
  }
  static const libfabric::Survey kSurvey = libfabric::survey();
  for (const auto& provider : kSurvey.providers) {
    if (provider.name.starts_with(providerOf(wiring))) {
      return "";
    }
  }
  return "libfabric has no " + providerOf(wiring) + " provider here";
} catch (const gloo::InvalidOperationException& error) {
  return error.what();
}

std::unique_ptr<gloo::transport::Transport> makeFabricTransport(Wiring wiring) {
  const Cards cards =
      wiring == Wiring::Ibverbs ? ibverbsCards({}) : libfabricCards({providerOf(wiring)});
  return std::move(cardsAlone(cards, tcp::chooseAddress(kLoopback), Defer::Nothing).front());
}

std::shared_ptr<gloo::transport::Device> makeDevice(Wiring wiring, unsigned seed) {
  if (isFabric(wiring)) {
    return gloo::transport::CreateCustomDevice([wiring] { return makeFabricTransport(wiring); });
  }
  if (wiring == Wiring::Choppy) {
    return gloo::transport::CreateCustomDevice(
        [seed] { return makeChoppy(shm::makeTransport(), seed); });
  }
  return regloo::makeDevice(kLoopback, wiring == Wiring::Shm ? "shm" : "tcp");
}

void removeLeftoversOf(pid_t process) {
  const std::string prefix = std::to_string(process) + ":";
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator("/dev/shm", ignored)) {
    if (file.path().filename().string().starts_with(prefix)) {
      std::filesystem::remove(file, ignored);
    }
  }
}

}  // namespace regloo::test
