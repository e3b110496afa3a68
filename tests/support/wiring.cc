#include "tests/support/wiring.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "api/device.h"
#include "api/nics.h"
#include "tests/support/choppy_transport.h"
#include "tests/support/ranks.h"
#include "transport/rdma/libfabric/rails.h"
#include "transport/shm/transport.h"

namespace regloo::test {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

std::string providerOf(Wiring wiring) {
  return wiring == Wiring::LibfabricVerbs ? "verbs"
         : wiring == Wiring::LibfabricTcp ? "tcp"
                                          : "shm";
}

bool hasProviderFor(Wiring wiring) try {
  return std::ranges::any_of(libfabric::survey().providers, [&](const auto& provider) {
    return provider.name.starts_with(providerOf(wiring));
  });
} catch (const gloo::InvalidOperationException&) {
  return false;
}

// The verbs provider cannot be used by the child of a process that has asked libfabric anything, so
// a child asks. Loading the library here spares each rank the time.
bool hasVerbsProvider() {
  static const bool kHas = [] {
    ::dlopen("libfabric.so.1", RTLD_NOW);
    return Processes(1, [](int) {
             ::_exit(hasProviderFor(Wiring::LibfabricVerbs) ? 0 : 1);
           }).wait(0) == 0;
  }();
  return kHas;
}

}  // namespace

std::string toString(Wiring wiring) {
  constexpr std::array kNames{"Shm",          "Tcp",         "Choppy",
                              "OneDevice",    "Ibverbs",     "LibfabricVerbs",
                              "LibfabricTcp", "LibfabricShm"};
  return kNames[static_cast<size_t>(wiring)];
}

std::string whatIsMissingFor(Wiring wiring) {
  if (needsNic(wiring) && gloo::transport::ibverbs::getDeviceNames().empty()) {
    return "this needs an RDMA NIC, such as that of scripts/rdma-vm";
  }
  if (!isFabric(wiring) || wiring == Wiring::Ibverbs ||
      (wiring == Wiring::LibfabricVerbs ? hasVerbsProvider() : hasProviderFor(wiring))) {
    return "";
  }
  return "this needs libfabric and its " + providerOf(wiring) + " provider";
}

std::unique_ptr<gloo::transport::Transport> makeRdmaTransport(Wiring wiring, RailCount rails) {
  gloo::transport::libfabric::attr wanted{providerOf(wiring)};
  if (needsNic(wiring) && rails == RailCount::One) {
    wanted.cards = {gloo::transport::ibverbs::getDeviceNames().at(0)};
  }
  const std::string nic = wanted.cards.empty() ? "" : wanted.cards[0];
  const Nics nics = wiring == Wiring::Ibverbs ? ibverbsNics({nic, 0, 0}) : libfabricNics(wanted);
  return std::move(nicsAlone(nics, tcp::chooseAddress(kLoopback), Defer::Nothing).front());
}

std::shared_ptr<gloo::transport::Device> makeDevice(Wiring wiring, unsigned seed) {
  if (isFabric(wiring)) {
    return gloo::transport::CreateCustomDevice(
        [wiring] { return makeRdmaTransport(wiring, RailCount::One); });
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
