#pragma once

#include <functional>
#include <memory>
#include <string>

#include "gloo/transport/context.h"
#include "gloo/transport/pair.h"

GLOO_NAMESPACE_BEGIN
namespace transport {

class Transport;

/// A way onto the network. Its contexts share one connection to each peer, and one helper thread.
class GLOO_API Device {
 public:
  virtual ~Device();

  virtual std::string str() const = 0;
  virtual const std::string& getPCIBusID() const = 0;
  /// In megabits a second.
  virtual int getInterfaceSpeed() const { return 0; }
  /// Whether a probe has shown that its NIC reaches the memory of the calling thread's GPU.
  virtual bool hasGPUDirect() const { return false; }

  virtual std::shared_ptr<Context> createContext(int rank, int size) = 0;
};

/// A device over your own Transport (gloo/transport/link.h), and over nothing else. `make` is
/// called now, and again in a forked child that uses the device.
GLOO_API std::shared_ptr<Device> CreateCustomDevice(
    std::function<std::unique_ptr<Transport>()> make);

}  // namespace transport

namespace detail {

/// Gives one of the library's devices the class that Gloo has for it.
class GLOO_API NamedDevice : public transport::Device {
 public:
  std::string str() const override { return device_->str(); }
  const std::string& getPCIBusID() const override { return device_->getPCIBusID(); }
  int getInterfaceSpeed() const override { return device_->getInterfaceSpeed(); }
  bool hasGPUDirect() const override { return device_->hasGPUDirect(); }
  std::shared_ptr<transport::Context> createContext(int rank, int size) override {
    return device_->createContext(rank, size);
  }

 protected:
  explicit NamedDevice(std::shared_ptr<transport::Device> device) : device_(std::move(device)) {}

 private:
  std::shared_ptr<transport::Device> device_;
};

}  // namespace detail
GLOO_NAMESPACE_END
