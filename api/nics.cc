#include "api/nics.h"

#include <atomic>

#include "common/settings.h"
#include "cuda/services.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"
#include "os/host.h"
#include "rendezvous/launcher/launcher.h"
#include "transport/rdma/ibverbs/rails.h"
#include "transport/rdma/libfabric/rails.h"
#include "transport/rdma/transport.h"
#include "transport/tcp/transport.h"

namespace regloo {

rdma::Locality findLocality() {
  const Launcher launcher = findLauncher();
  return {static_cast<size_t>(launcher.localRank), static_cast<size_t>(launcher.localSize),
          currentGpuBusId(), Sysfs().numaNodeOfCpus(allowedCpus())};
}

namespace {

rdma::Rails leavingCudaAlone(const std::function<rdma::Rails()>& open) {
  rdma::Rails rails;
  withoutStrayContext([&] { rails = open(); });
  return rails;
}

}  // namespace

Nics ibverbsNics(const gloo::transport::ibverbs::attr& wanted) {
  return {"ibverbs", [wanted](const tcp::Placement& placement) {
            return ibverbs::openRails(ibverbs::choosePorts(wanted, placement, findLocality()));
          }};
}

Nics libfabricNics(const gloo::transport::libfabric::attr& wanted) {
  return {"libfabric", [wanted](const tcp::Placement& placement) {
            return leavingCudaAlone(
                [&] { return libfabric::openRails(wanted, placement.interface, findLocality()); });
          }};
}

std::optional<Nics> bestNics(const Sysfs& sysfs) {
  if (readWord({"FI_PROVIDER", ""}) == "efa" || sysfs.hasRdmaNicOf("efa")) {
    return Nics{"libfabric", [](const tcp::Placement& /*placement*/) {
                  return leavingCudaAlone([] { return libfabric::openEfaUnasked(findLocality()); });
                }};
  }
  if (sysfs.hasDevicesOf("cxi")) {
    return libfabricNics({"cxi"});
  }
  return sysfs.hasRdmaNics() ? std::optional(ibverbsNics()) : std::nullopt;
}

Transports nicsAlone(const Nics& nics, const tcp::Placement& placement, Defer defer) {
  std::string cause;
  rdma::Rails rails;
  try {
    rails = nics.open(placement);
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
    transports.push_back(rdma::makeTransport(nics.transport, std::move(side), std::move(rails)));
  } else {
    GLOO_WARN(nics.transport, " cannot be used on ", gloo::getHostname(), ": ", cause);
    transports.push_back(rdma::makeRefusingTransport(nics.transport, std::move(side), cause));
  }
  return transports;
}

Transports nicsOrTcp(const Nics& nics, const tcp::Placement& placement) {
  rdma::Rails rails;
  try {
    rails = nics.open(placement);
  } catch (const gloo::Exception& error) {
    warnOfFallback(nics.transport,
                   gloo::MakeString("on ", gloo::getHostname(), ": ", error.what()));
    Transports transports;
    transports.push_back(tcp::makeTransport(placement));
    return transports;
  }
  return rdma::makeTransportWithFallback(nics.transport, tcp::makeTransport(placement),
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
