#include "transport/rdma/libfabric/environment.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "common/settings.h"
#include "gloo/common/error.h"
#include "gloo/common/logging.h"
#include "os/sysfs.h"
#include "transport/rdma/ibverbs/ports.h"
#include "transport/rdma/libfabric/library.h"

namespace regloo::libfabric {
namespace {

void setUnlessSet(const char* name, const std::string& value) {
  if (std::getenv(name) == nullptr) {
    ::setenv(name, value.c_str(), /*replace=*/0);
    GLOO_INFO("Set ", name, "=", value);
  }
}

// With huge pages a fork may run out of memory, and without fork safety it aborts on older kernels.
void makeEfaSafeToFork() {
  setUnlessSet("FI_EFA_USE_HUGE_PAGE", "0");
  // The provider aborts if it is told to have both.
  if (readText({"FI_EFA_USE_HUGE_PAGE", ""}) == "0") {
    setUnlessSet("FI_EFA_FORK_SAFE", "1");
  }
}

int queueSize(const char* name) {
  constexpr int kDefault = 128;
  return std::max(1, readNumber({name, "a number of requests"}, INT_MAX / 2).value_or(kDefault));
}

// With a receive queue for each peer, ofi_rxm pins megabytes for each, and crashes if a connection
// is closed while a packet of it waits to be polled (seen in 1.17 and 2.6).
void shareOneReceiveQueue() {
  setUnlessSet("FI_OFI_RXM_USE_SRX", "1");
  setUnlessSet("FI_OFI_RXM_MSG_RX_SIZE", "256");  // A shared one would take 64 MiB.
}

// ofi_rxm asks the NIC for one completion queue with room for the queues of FI_UNIVERSE_SIZE
// peers, and fails if the NIC has none so long.
void fitUniverseToNics() {
  constexpr int kDefaultUniverse = 1024;
  const int perPeer = queueSize("FI_OFI_RXM_MSG_TX_SIZE") + queueSize("FI_OFI_RXM_MSG_RX_SIZE");
  int peers = kDefaultUniverse;
  try {
    for (const ibverbs::Port& port : ibverbs::surveyPorts()) {
      if (port.problem.empty()) {
        peers = std::min(peers, std::max(1, port.mostCompletions / perPeer));
      }
    }
  } catch (const gloo::Exception& error) {
    GLOO_INFO("The NICs' limits are not known: ", error.what());
  }
  if (peers < kDefaultUniverse) {
    setUnlessSet("FI_UNIVERSE_SIZE", std::to_string(peers));
  }
}

}  // namespace

void prepareEnvironment(bool efaWanted) {
  static std::once_flag prepared;
  std::call_once(prepared, [&] {
    // These abort at a fork without it, on any kernel and even with no EFA NIC.
    if (library().loadedVersion < FI_VERSION(1, 13)) {
      setUnlessSet("RDMAV_FORK_SAFE", "1");
    }
    if (efaWanted || Sysfs().hasModule("efa")) {
      makeEfaSafeToFork();
    }
    if (Sysfs().hasRdmaNics()) {
      shareOneReceiveQueue();
      fitUniverseToNics();
    } else {
      // Over tcp no packet then needs a rendezvous, amid which closing can crash ofi_rxm. Over
      // verbs it does not allow this.
      setUnlessSet("FI_OFI_RXM_EAGER_LIMIT", "262144");
    }
  });
}

}  // namespace regloo::libfabric
