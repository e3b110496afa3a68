#include "api/device.h"

#include <algorithm>
#include <mutex>

#include "api/nics.h"
#include "api/transport_context.h"
#include "common/errors.h"
#include "common/settings.h"
#include "common/text.h"
#include "cuda/services.h"
#include "gloo/common/linux.h"
#include "gloo/transport/tcp/device.h"
#include "gloo/transport/tcp/tls/device.h"
#include "gloo/transport/uv/device.h"
#include "rendezvous/launcher/meeting_point.h"
#include "rendezvous/launcher/secret.h"
#include "transport/rdma/ibverbs/ports.h"
#include "transport/shm/transport.h"
#include "transport/tcp/transport.h"
#include "transport/tls/transport.h"

namespace regloo {
namespace {

struct Description {
  std::string text;
  std::string busId;
  int speed = 0;
  bool mayReachGpus = false;  // If not, CUDA is not started to find that out.
};

class EngineDevice final : public gloo::transport::Device {
 public:
  EngineDevice(std::function<Transports()> make, Description description)
      : make_(std::move(make)),
        engine_(Engine::create(make_())),
        description_(std::move(description)) {}

  std::string str() const override { return description_.text; }
  const std::string& getPCIBusID() const override { return description_.busId; }
  int getInterfaceSpeed() const override { return description_.speed; }

  bool hasGPUDirect() const override {
    auto* const memory = description_.mayReachGpus ? memoryForNics() : nullptr;
    return memory != nullptr && engine()->reaches(*memory);
  }

  std::shared_ptr<gloo::transport::Context> createContext(int rank, int size) override {
    checkRankAndSize(rank, size);
    auto communicator = std::make_shared<Communicator>(engine(), rank, size);
    communicator->startUp().oneHost = launchedOnOneHost(rank, size);
    return std::make_shared<TransportContext>(std::move(communicator));
  }

 private:
  std::shared_ptr<Engine> engine() const {
    const std::lock_guard guard(mutex_);
    if (engine_->inherited()) {
      engine_ = Engine::create(make_());
    }
    return engine_;
  }

  std::function<Transports()> make_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Engine> engine_;
  Description description_;
};

// The setting lists them, as "this, that or other".
bool isTransport(const std::string& name) {
  return name != "or" && std::ranges::count(splitList(kTransportSetting.allowed), name) > 0;
}

// Its other values name what `auto` covers.
bool pyTorchAsksForTls() {
  const std::string word = readWord(kPyTorchTransportSetting).value_or("tcp");
  if (word != "tcp" && word != "tcp_tls" && word != "uv" && word != "ibverbs") {
    rejectSetting(kPyTorchTransportSetting);
  }
  return word == "tcp_tls";
}

std::string transportFromSetting() {
  const std::optional<std::string> word = readWord(kTransportSetting);
  if (word && !isTransport(*word)) {
    rejectSetting(kTransportSetting);
  }
  return word.value_or("auto");
}

std::string chooseTransport(const std::string& given) {
  const std::string name = given.empty() ? transportFromSetting() : lowerCase(withoutBlanks(given));
  if (!isTransport(name)) {
    throwBadArgument("The transport is \"" + given + "\", but must be " +
                     kTransportSetting.allowed + ".");
  }
  const bool tls = pyTorchAsksForTls();
  if (tls && name != "auto" && name != "tls") {
    throwBadArgument("GLOO_DEVICE_TRANSPORT asks for TLS, but the transport is " + name +
                     ", which does not encrypt. Change one of them.");
  }
  if (!readSwitch(kShmSetting).value_or(true) && name == "shm") {
    throwBadArgument("The transport is shm, but REGLOO_SHM turns that off. Change one of them.");
  }
  return tls ? "tls" : name;
}

Transports makeTransports(const tcp::Placement& placement, const std::string& choice,
                          const std::optional<Nics>& nics) {
  Transports transports;
  if (choice != "tcp" && readSwitch(kShmSetting).value_or(true)) {
    try {
      transports.push_back(shm::makeTransport());
    } catch (const gloo::IoException& error) {
      if (choice == "shm") {
        throw;
      }
      static std::once_flag warned;
      std::call_once(warned, [&] {
        GLOO_WARN("Using TCP within this host, as shared memory failed: ", error.what(),
                  ". Set REGLOO_SHM=0 to silence this.");
      });
    }
  }
  if (nics) {
    std::ranges::move(nicsOrTcp(*nics, placement), std::back_inserter(transports));
  } else if (choice != "shm") {
    striped::Options striping = striped::Options::fromSettings();
    striping.secret = findSecret().text;
    transports.push_back(tcp::makeTransport(placement, striping));
  }
  return transports;
}

Description describe(const tcp::Placement& placement) {
  const std::string& interface = placement.interface;
  Description description{
      {}, gloo::interfaceToBusID(interface), gloo::getInterfaceSpeedByName(interface)};
  description.text = gloo::MakeString("tcp, pci=", description.busId, ", iface=", interface,
                                      ", speed=", description.speed, ", addr=[",
                                      placement.offered.front().host(), "]");
  return description;
}

tcp::Placement place(const tcp::Attr& where, const std::optional<JobShape>& job) {
  tcp::Placement placement = tcp::chooseAddress(where);
  placement.storePorts = storePorts(job ? job->store : "");
  return placement;
}

std::shared_ptr<gloo::transport::Device> makeTlsDevice(const tcp::Attr& where,
                                                       const tls::Files& files,
                                                       const std::optional<JobShape>& job = {}) {
  const tls::Credentials credentials = tls::loadCredentials(files);
  const tcp::Placement placement = place(where, job);
  const auto make = [=] {
    Transports transports;
    transports.push_back(tls::makeTransport(tcp::makeTransport(placement), credentials));
    return transports;
  };
  return std::make_shared<EngineDevice>(make, describe(placement));
}

std::shared_ptr<gloo::transport::Device> makeNicDevice(const Nics& nics, const tcp::Attr& where,
                                                       Defer defer, Description description,
                                                       const std::optional<JobShape>& job = {}) {
  const tcp::Placement placement = place(where, job);
  description.mayReachGpus = true;
  return std::make_shared<EngineDevice>([=] { return nicsAlone(nics, placement, defer); },
                                        std::move(description));
}

Description describe(const ibverbs::Port& port) {
  Description description{{}, gloo::infinibandToBusID(port.nic), 0};
  description.text = gloo::MakeString("ibverbs, pci=", description.busId, ", dev=", port.nic,
                                      ", port=", port.number, ", index=", port.gids[0].index);
  return description;
}

std::shared_ptr<gloo::transport::Device> makeIbverbsDevice(
    const gloo::transport::ibverbs::attr& where) {
  const auto ports = ibverbs::choosePorts(where, tcp::chooseAddress({}), findLocality());
  return makeNicDevice(ibverbsNics(where), {}, Defer::Faults, describe(ports.front()));
}

}  // namespace

std::shared_ptr<gloo::transport::Device> makeIsolatedDevice() {
  return std::make_shared<EngineDevice>([] { return Transports(); }, Description{"none", {}});
}

std::shared_ptr<gloo::transport::Device> makeDevice(const gloo::transport::tcp::attr& where,
                                                    const std::string& transport,
                                                    const std::optional<JobShape>& job) {
  const std::string choice = chooseTransport(transport);
  if (choice == "tls") {
    return makeTlsDevice(where, tls::Files::fromSettings(), job);
  }
  if (choice == "ibverbs" || choice == "libfabric") {
    const Defer defer = !job ? Defer::Faults : job->size > 1 ? Defer::Everything : Defer::Nothing;
    return makeNicDevice(choice == "ibverbs" ? ibverbsNics() : libfabricNics({}), where, defer,
                         {choice, {}}, job);
  }
  const tcp::Placement placement = place(where, job);
  // Merely looking for EFA makes libfabric start CUDA, on the first GPU.
  const bool needsNetwork =
      job && job->size > 1 && !(job->oneHost && readSwitch(kShmSetting).value_or(true));
  const auto nics = choice == "auto" && needsNetwork ? bestNics() : std::nullopt;
  Description description = describe(placement);
  description.mayReachGpus = nics.has_value();
  return std::make_shared<EngineDevice>([=] { return makeTransports(placement, choice, nics); },
                                        std::move(description));
}

}  // namespace regloo

GLOO_NAMESPACE_BEGIN
namespace transport {

std::shared_ptr<Device> CreateCustomDevice(std::function<std::unique_ptr<Transport>()> make) {
  auto makeOne = [make = std::move(make)] {
    regloo::Transports transports;
    transports.push_back(make ? make() : nullptr);
    if (!transports.front()) {
      regloo::throwBadArgument("CreateCustomDevice needs a function that returns a transport.");
    }
    return transports;
  };
  return std::make_shared<regloo::EngineDevice>(std::move(makeOne),
                                                regloo::Description{"custom", {}, 0, true});
}

tcp::Device::Device(const attr& src) : NamedDevice(regloo::makeDevice(src, "")) {}

std::shared_ptr<Device> tcp::CreateDevice(const attr& src) {
  return std::make_shared<Device>(src);
}

std::shared_ptr<Device> tcp::CreateLazyDevice(const attr& src) {
  return CreateDevice(src);
}

tcp::attr tcp::CreateDeviceAttr(const attr& src) {
  return regloo::tcp::completed(src);
}

tcp::tls::Device::Device(const attr& src, std::string pkey_file, std::string cert_file,
                         std::string ca_file, std::string ca_path)
    : tcp::Device(regloo::makeTlsDevice(src, {pkey_file, cert_file, ca_file, ca_path})),
      keyFile_(std::move(pkey_file)),
      certFile_(std::move(cert_file)),
      caFile_(std::move(ca_file)),
      caPath_(std::move(ca_path)) {}

std::shared_ptr<Device> tcp::tls::CreateDevice(const attr& src, std::string pkey_file,
                                               std::string cert_file, std::string ca_file,
                                               std::string ca_path) {
  return std::make_shared<Device>(src, std::move(pkey_file), std::move(cert_file),
                                  std::move(ca_file), std::move(ca_path));
}

ibverbs::Device::Device(const attr& src) : NamedDevice(regloo::makeIbverbsDevice(src)) {}

std::shared_ptr<Device> ibverbs::CreateDevice(const attr& src) {
  return std::make_shared<Device>(src);
}

std::vector<std::string> ibverbs::getDeviceNames() try {
  std::vector<std::string> names;
  for (const auto& port : regloo::ibverbs::surveyPorts()) {
    if (names.empty() || names.back() != port.nic) {
      names.push_back(port.nic);
    }
  }
  return names;
} catch (const InvalidOperationException&) {
  return {};
}

std::shared_ptr<Device> libfabric::CreateDevice(const attr& src) {
  return regloo::makeNicDevice(regloo::libfabricNics(src), {}, regloo::Defer::Faults,
                               {"libfabric", {}});
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): Gloo's signature
std::shared_ptr<Device> uv::CreateDevice(attr src) {
  return tcp::CreateDevice(src);
}

}  // namespace transport
GLOO_NAMESPACE_END
