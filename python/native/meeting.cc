// Making the context of one of torch's groups.

#include <unistd.h>

#include "gloo/rendezvous/context.h"
#include "gloo/transport/tcp/device.h"
#include "python/core/members.h"
#include "python/core/private_file.h"
#include "python/native/parts.h"

namespace regloo::python {
namespace {

using std::chrono::milliseconds;
using Bytes = std::vector<char>;
using DevicePointer = std::shared_ptr<gloo::transport::Device>;

/// A regloo._torch.meeting.Keys as one of the library's stores. Start-up needs only its reusable
/// keys.
class StoreAdapter final : public gloo::rendezvous::Store, private gloo::ReusableKeys {
 public:
  explicit StoreAdapter(py::object keys) : keys_(std::move(keys)) {}

  void set(const std::string& key, const Bytes& data) override { replace(key, data); }
  Bytes get(const std::string& key) override { return peek(key, kDefaultTimeout); }
  void wait(const std::vector<std::string>& keys) override {
    std::ranges::for_each(keys, [this](const std::string& key) { get(key); });
  }
  gloo::ReusableKeys* reusableKeys() override { return this; }

 private:
  void replace(const std::string& key, const Bytes& data) override { write("replace", key, data); }
  void removeIf(const std::string& key, const Bytes& data) override {
    write("remove_if", key, data);
  }
  Bytes peek(const std::string& key, milliseconds patience) override {
    return withGil([&] {
      const std::string value = py::bytes(keys_.get().attr("peek")(key, patience.count()));
      return Bytes(value.begin(), value.end());
    });
  }
  bool servesOneJob() const override { return true; }

  void write(const char* method, const std::string& key, const Bytes& data) {
    withGil([&] { keys_.get().attr(method)(key, py::bytes(data.data(), data.size())); });
  }

  Held keys_;
};

std::set<std::string> currentSettings() {
  std::set<std::string> settings;
  for (char** entry = environ; *entry != nullptr; entry++) {
    const std::string_view text = *entry;
    if (text.starts_with("REGLOO_") || text.starts_with("GLOO_")) {
      settings.emplace(text);
    }
  }
  return settings;
}

/// Groups that are made under the same settings share a device, and with it their connections and
/// threads. `address` and `interface` are empty unless the program says where to listen.
ContextPointer meet(py::object keys, const gloo::ConnectOptions& options,
                    const ContextPointer& parent, const std::string& address,
                    const std::string& interface) {
  static std::mutex mutex;
  static std::map<std::set<std::string>, std::weak_ptr<gloo::transport::Device>> devices;

  const auto store = std::make_shared<StoreAdapter>(std::move(keys));
  std::set<std::string> settings = currentSettings();
  settings.insert(address + "%" + interface);
  const WithoutGil unlocked;
  std::unique_lock lock(mutex);
  DevicePointer device = devices[settings].lock();
  lock.unlock();

  if (!device && !(address + interface).empty()) {
    gloo::transport::tcp::attr where(address.c_str());
    where.iface = interface;
    device = gloo::transport::tcp::CreateDevice(where);
  }
  ContextPointer context;
  if (device) {
    const auto further = std::make_shared<gloo::rendezvous::Context>(options.rank, options.size);
    further->setTimeout(options.timeout);
    further->setRunId(options.runId);
    if (parent) {
      further->setParent(*parent);
    }
    further->connectFullMesh(store, device);
    context = further;
  } else {
    context = gloo::connectWithStore(store, options);
  }
  if (options.size > 1) {  // The device of a lone rank has not looked for RDMA NICs.
    lock.lock();
    devices[settings] = context->getDevice();
  }
  return freedWithoutGil(std::move(context));
}

}  // namespace

void defineMeeting(py::module_& module) {
  const py::call_guard<WithoutGil> unlocked;
  module.def("meet", &meet);
  module.def("make_private", &makePrivate, unlocked);
  module.def("require_same_members", &requireSameMembers, unlocked);
  module.def("advise_on_members", &adviseOnMembers);
}

}  // namespace regloo::python
